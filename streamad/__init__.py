"""Streaming anomaly detection for fraud and network-security teams."""

from importlib import import_module
from typing import TYPE_CHECKING

from streamad.errors import StreamadError, UnavailableError
from streamad.hookspecs import Lazy, hookimpl

if TYPE_CHECKING:
    from streamad.api import load, run, train
    from streamad.config import Config, SinkSettings, SourceSettings
    from streamad.detector import (
        Detector,
        DetectorOptions,
        Matrix,
        Scaling,
        Scores,
        State,
        TrainingData,
    )
    from streamad.model.model import Model
    from streamad.progress import track
    from streamad.records.batch import Batch, Decoded
    from streamad.records.formats import Format
    from streamad.stream.interfaces import Sink, Source

__all__ = [
    "Batch",
    "Config",
    "Decoded",
    "Detector",
    "DetectorOptions",
    "Format",
    "Lazy",
    "Matrix",
    "Model",
    "Scaling",
    "Scores",
    "Sink",
    "SinkSettings",
    "Source",
    "SourceSettings",
    "State",
    "StreamadError",
    "TrainingData",
    "UnavailableError",
    "hookimpl",
    "load",
    "run",
    "track",
    "train",
]

# Imported on first use, so that `streamad --help` waits for neither NumPy nor pydantic.
_HOMES = {
    "api": ("load", "run", "train"),
    "config": ("Config", "SinkSettings", "SourceSettings"),
    "detector": (
        "Detector",
        "DetectorOptions",
        "Matrix",
        "Scaling",
        "Scores",
        "State",
        "TrainingData",
    ),
    "model.model": ("Model",),
    "progress": ("track",),
    "records.batch": ("Batch", "Decoded"),
    "records.formats": ("Format",),
    "stream.interfaces": ("Sink", "Source"),
}


def __getattr__(name: str) -> object:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"streamad.{module}"), name)
    raise AttributeError(f"module 'streamad' has no attribute {name!r}")
