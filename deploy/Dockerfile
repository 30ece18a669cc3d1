# From the repository's root:
#   docker build -f deploy/Dockerfile -t streamad:cuda .
#   docker build -f deploy/Dockerfile -t streamad:cpu --build-arg TORCH_INDEX="$cpu_index" .
FROM python:3.11-slim-bookworm

RUN groupadd --gid 10001 streamad \
    && useradd --uid 10001 --gid 10001 --home-dir /data --no-create-home streamad \
    && install --directory --owner streamad --group streamad /data

# torch is large, so it has a layer of its own. Its usual Linux build brings CUDA's libraries and
# also runs without a GPU; PyTorch's own index for the CPU build makes the image gigabytes smaller.
ARG TORCH_INDEX=""
RUN --mount=type=bind,source=constraints.txt,target=/constraints.txt \
    pip install --no-cache-dir ${TORCH_INDEX:+--index-url "$TORCH_INDEX"} \
        "$(grep ^torch== /constraints.txt)"

ARG EXTRAS=fast,postgres
RUN --mount=type=bind,target=/source \
    pip install --no-cache-dir --constraint /source/constraints.txt "/source[$EXTRAS]"

# numba would keep compiled code beside the source, where this user may not write.
ENV NUMBA_CACHE_DIR=/tmp/numba STREAMAD_LOG_FORMAT=json
# A number, so that Kubernetes can tell that it is not root.
USER 10001:10001
# Every command reads streamad.toml from here.
WORKDIR /data
EXPOSE 8470
ENTRYPOINT ["streamad"]
CMD ["run"]
