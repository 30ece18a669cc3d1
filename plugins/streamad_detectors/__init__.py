"""The bundled detectors. They register and work exactly as a stranger's plugin does."""

from streamad import Lazy, hookimpl


@hookimpl
def streamad_detectors() -> dict[str, Lazy]:
    return {
        "iforest": Lazy("streamad_detectors.iforest:IsolationForest", "Isolation forest"),
    }
