"""The settings of `streamad.toml`, which docs/configuration.md describes."""

import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, SecretStr, model_validator

FieldKind = Literal["number", "category", "boolean", "time", "address", "port", "id", "ignored"]

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}


def _seconds(duration: Any) -> Any:
    if not isinstance(duration, str):
        return duration
    if duration == "never":
        return math.inf
    if not (match := re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhdw]?)", duration)):
        raise ValueError('write a duration as "30s", "5m", "1h", "7d" or "never"')
    return float(match[1]) * _UNITS[match[2] or "s"]


Seconds = Annotated[float, BeforeValidator(_seconds), Field(ge=0)]

_ONE_OR_MORE = BeforeValidator(lambda given: given if isinstance(given, list | tuple) else [given])
Names = Annotated[tuple[str, ...], _ONE_OR_MORE]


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


EndpointT = TypeVar("EndpointT", bound=Endpoint)


class SourceSettings(Endpoint):
    url: str = ""
    """It may come from the command line, with the rest of these from the file."""
    format: str | None = None
    group: str | None = None
    until_end: bool = False
    batch_size: int = Field(default=16_384, ge=1, le=1_000_000)
    max_dead_share: float = Field(default=0.95, gt=0, le=1)
    encoding: str | None = None
    separator: str | None = Field(default=None, min_length=1, max_length=1)
    decimal: Literal[".", ","] | None = None
    dates: Literal["day-first", "month-first"] | None = None
    registry: dict[str, Any] = Field(default={}, repr=False)
    """For Avro: the settings of Confluent's Schema Registry client."""


class SinkSettings(Endpoint):
    only_alerts: bool = False


class DerivedSettings(Section):
    ratio: tuple[str, str] | None = None
    difference: tuple[str, str] | None = None
    elapsed: tuple[str, str] | None = None
    prefix: str | None = None
    length: int | None = Field(default=None, ge=1, le=10_000)
    bits: int | None = Field(default=None, ge=1, le=32)
    ipv6_bits: int = Field(default=64, ge=1, le=128)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if sum(map(bool, (self.ratio, self.difference, self.elapsed, self.prefix))) != 1:
            raise ValueError("give one of ratio, difference, elapsed and prefix")
        if bool(self.length) + bool(self.bits) != bool(self.prefix):
            raise ValueError("a prefix, and nothing else, takes either length or bits")
        return self

    @property
    def sources(self) -> tuple[str, ...]:
        return self.ratio or self.difference or self.elapsed or (self.prefix or "",)


class WindowSettings(Section):
    key: Names = Field(min_length=1)
    over: Seconds | None = Field(default=None, gt=0, lt=1e12)
    rows: int | None = Field(default=None, gt=0, lt=2**53)
    count: bool = True
    since_last: bool = False
    sum: Names = ()
    usual: Names = ()
    distinct: Names = ()

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.over and self.rows:
            raise ValueError("give either over or rows")
        if not self.fields(""):
            raise ValueError("ask for count, since_last, sum, usual or distinct")
        return self

    @property
    def sources(self) -> tuple[str, ...]:
        return *self.key, *self.sum, *self.usual, *self.distinct

    def fields(self, window: str) -> list[str]:
        """The names of the fields that a window of that name adds to each record."""
        plain = ["count"] * self.count + ["since_last"] * self.since_last
        kinds = {"sum": self.sum, "vs_usual": self.usual, "distinct": self.distinct}
        of_fields = [f"{kind}({name})" for kind, names in kinds.items() for name in names]
        return [f"{window}:{statistic}" for statistic in plain + of_fields]


class FieldSettings(Section):
    id: str | None = None
    time: str | None = None
    label: str | None = None
    ignore: Names = ()
    types: dict[str, FieldKind] = {}
    drop: Names = ()
    hash: Names = ()
    hash_key: SecretStr | None = None
    filter: dict[str, Annotated[tuple[str | bool | int | float, ...], _ONE_OR_MORE]] = {}
    derived: dict[str, DerivedSettings] = {}
    windows: dict[str, WindowSettings] = {}
    window_megabytes: float = Field(default=256, ge=1, le=1e6)

    @property
    def window_fields(self) -> list[str]:
        return [field for name, window in self.windows.items() for field in window.fields(name)]

    @property
    def computed(self) -> list[str]:
        """The fields that streamad adds to each record."""
        return [*self.derived, *self.window_fields]

    def updated(self, newer: Self) -> Self:
        """These settings with the newer ones added: lists grow, and single values change."""
        changes = {}
        for name in newer.model_fields_set:
            old, new = getattr(self, name), getattr(newer, name)
            if isinstance(new, tuple):
                new = (*old, *(item for item in new if item not in old))
            changes[name] = old | new if isinstance(new, dict) else new
        return self.model_copy(update=changes)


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


class RetrainSettings(Section):
    automatic: bool = True
    every: Seconds = 3600
    after_verdicts: int = Field(default=20, ge=0)
    on_drift: bool = True
    min_gap: Seconds = 60
    timeout: Seconds = 1800
    promotion: Literal["automatic", "manual"] = "automatic"
    half_life: Seconds = Field(default=86_400, gt=0)


class RetentionSettings(Section):
    max_age: Seconds = 30 * 86_400
    max_alerts: int = Field(default=1_000_000, ge=0)
    max_dead_letters: int = Field(default=1_000_000, ge=0)
    alerts_per_second: float = Field(default=100, ge=0)


class ReviewSettings(Section):
    enabled: bool | None = None
    """By default, unless the run stops at the end of its input."""
    host: str = Field(default="127.0.0.1", min_length=1)
    port: int = Field(default=8470, ge=0, le=65_535)
    token: SecretStr | None = Field(default=None, min_length=16)
    entity: str | None = None


class WebhookSettings(Section):
    url: SecretStr
    headers: dict[str, SecretStr] = {}
    timeout: Seconds = Field(default=10, gt=0, le=300)
    batch_size: int = Field(default=100, ge=1, le=1000)
    requests_per_minute: float = Field(default=60, gt=0)


class Config(Section):
    name: str | None = None
    store: str = Field(default="sqlite:///streamad.db", repr=False)
    source: SourceSettings | None = None
    sinks: tuple[SinkSettings, ...] = ()
    dead_letters: Endpoint | None = None
    verdicts: SourceSettings | None = None
    kafka: dict[str, Any] = Field(default={}, repr=False)
    fields: FieldSettings = FieldSettings()
    model: ModelSettings = ModelSettings()
    retrain: RetrainSettings = RetrainSettings()
    retention: RetentionSettings = RetentionSettings()
    review: ReviewSettings = ReviewSettings()
    webhook: WebhookSettings | None = None

    def completed(self, endpoint: EndpointT) -> EndpointT:
        """The endpoint with the `[kafka]` settings under its own, if it is a topic."""
        if endpoint.scheme != "kafka":
            return endpoint
        return endpoint.model_copy(update={"options": merged(self.kafka, endpoint.options)})


def merged(base: Any, changes: Mapping[str, Any]) -> dict[str, Any]:
    """The settings with the changes that are not None laid over them, at any depth."""
    if isinstance(base, list):  # STREAMAD_SINKS__0__URL names a sink by its index
        base = {str(index): item for index, item in enumerate(base)}
    result = dict(base) if isinstance(base, dict) else {}
    for key, change in changes.items():
        value: Any = change
        if isinstance(change, Mapping):
            value = merged(result.get(key), change) or None
        if key == "sinks" and isinstance(value, dict):
            value = [value[index] for index in sorted(value)]
        if value is not None:
            result[key] = value
    return result
