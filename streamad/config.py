"""The settings of `streamad.toml`, which docs/configuration.md describes."""

import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal, get_args

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsConfigDict, SettingsError

from streamad.errors import StreamadError, nearest

DEFAULT_FILE = Path("streamad.toml")

FieldKind = Literal["number", "category", "boolean", "time", "id", "ignored"]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True)


class Endpoint(Section):
    url: str = Field(min_length=1)
    options: dict[str, Any] = Field(default={}, repr=False)
    """Passed to the plugin. For Kafka: client settings, which may hold passwords."""

    @property
    def scheme(self) -> str:
        scheme, found, _ = self.url.partition("://")
        return scheme if found else "file"

    @property
    def address(self) -> str:
        """The URL without its scheme."""
        return self.url.split("://", 1)[-1]


class SourceSettings(Endpoint):
    format: str | None = None
    group: str | None = None
    until_end: bool = False
    batch_size: int = Field(default=4096, ge=1)


class SinkSettings(Endpoint):
    only_alerts: bool = False


class FieldSettings(Section):
    id: str | None = None
    time: str | None = None
    label: str | None = None
    ignore: tuple[str, ...] = ()
    types: dict[str, FieldKind] = {}


class ModelSettings(Section):
    detector: str = "auto"
    options: dict[str, Any] = {}
    alert_rate: float = Field(default=0.001, gt=0, lt=1)
    seed: int = Field(default=0, ge=0, lt=2**31)
    device: str = Field(default="auto", pattern=r"^(auto|cpu|cuda(:\d+)?)$")
    file: Path | None = None
    out_of_range: bool = True
    reference_share: float = Field(default=0.5, gt=0, le=0.5)
    folds: int | None = Field(default=None, ge=0)


class Config(Section):
    name: str | None = None
    store: str = Field(default="sqlite:///streamad.db", repr=False)
    source: SourceSettings | None = None
    sinks: tuple[SinkSettings, ...] = ()
    dead_letters: Endpoint | None = None
    fields: FieldSettings = FieldSettings()
    model: ModelSettings = ModelSettings()


class _Environment(BaseSettings, Config):
    model_config = SettingsConfigDict(env_prefix="STREAMAD_", env_nested_delimiter="__")


def load_config(path: Path | None = None, overrides: Mapping[str, Any] | None = None) -> Config:
    """The file's settings, under the environment's, under the overrides that are not None."""
    if path is None and DEFAULT_FILE.exists():
        path = DEFAULT_FILE
    try:
        settings = tomllib.loads(path.read_text("utf-8-sig")) if path else {}
        settings = _merged(settings, EnvSettingsSource(_Environment)())
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise StreamadError(f"{path} is not valid TOML: {error}") from None
    except SettingsError as error:
        raise StreamadError(f"a STREAMAD_ variable is not valid: {error}") from None
    with explained(Config):
        return Config.model_validate(_merged(settings, overrides or {}))


def _merged(base: Any, changes: Mapping[str, Any]) -> dict[str, Any]:
    if isinstance(base, list):  # STREAMAD_SINKS__0__URL names a sink by its index
        base = {str(index): item for index, item in enumerate(base)}
    merged = dict(base) if isinstance(base, dict) else {}
    for key, change in changes.items():
        value: Any = change
        if isinstance(change, Mapping):
            value = _merged(merged.get(key), change) or None
        if key == "sinks" and isinstance(value, dict):
            value = [value[index] for index in sorted(value)]
        if value is not None:
            merged[key] = value
    return merged


@contextmanager
def explained(model: type[BaseModel], what: str = "setting") -> Iterator[None]:
    """Turn the model's validation error into one line, which shows no value."""
    try:
        yield
    except ValidationError as invalid:
        error = min(invalid.errors(), key=lambda error: error["type"] != "extra_forbidden")
        *parents, last = error["loc"] or ("",)
        key = ".".join(map(str, error["loc"]))
        if error["type"] == "extra_forbidden":
            hint = nearest(str(last), _keys_under(model, parents), cutoff=0)
            raise StreamadError(f"unknown {what} {key!r}{hint}") from None
        raise StreamadError(f"bad {what} {key!r}: {error['msg']}") from None


def _keys_under(model: type[BaseModel], path: list[str | int]) -> list[str]:
    for step in path:
        if field := model.model_fields.get(str(step)):
            types = (field.annotation, *get_args(field.annotation))
            model = next((t for t in types if t and hasattr(t, "model_fields")), model)
    return list(model.model_fields)
