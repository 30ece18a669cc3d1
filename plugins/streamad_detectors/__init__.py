"""The bundled detectors. They register and work exactly as a stranger's plugin does."""

from streamad import Lazy, hookimpl


@hookimpl
def streamad_detectors() -> dict[str, Lazy]:
    return {
        "auto": Lazy("streamad_detectors.auto:Auto", "The default: good with or without labels"),
        "iforest": Lazy("streamad_detectors.iforest:IsolationForest", "Isolation forest"),
    }
