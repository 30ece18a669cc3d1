"""Libraries that only some detectors need."""

from importlib import import_module
from types import ModuleType

from streamad import StreamadError


def import_extra(name: str) -> ModuleType:
    """Import a library that comes with the extra of the same name."""
    try:
        return import_module(name)
    except ImportError as error:
        raise StreamadError(
            f"This detector needs {name}: install streamad with its [{name}] extra ({error})"
        ) from error
