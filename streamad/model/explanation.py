"""Names the fields that drove a score. It needs nothing of a detector but its scores."""

from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from streamad.model.model import Model
from streamad.records.schema import find_column
from streamad.records.tables import json_value
from streamad.records.values import Floats

CANDIDATES = 12  # the fields farthest from their usual values, which are all that get tried
MOST_REASONS = 3
LEAST_SHARE = 0.1  # of the first reason's effect, for a further one to be named


class Reason(msgspec.Struct, frozen=True):
    field: str
    value: Any
    typical: Any


def explain(model: Model, table: pa.Table, features: Floats | None = None) -> list[list[Reason]]:
    """For each record, the few fields that matter most, the strongest first."""
    features = model.encode(table).features if features is None else features
    candidates = _candidates(model, features)
    effects = _effects(model, features, candidates)
    explanations = []
    for row, order in enumerate(np.argsort(-effects, axis=1, kind="stable")[:, :MOST_REASONS]):
        strong = effects[row, order] > LEAST_SHARE * max(effects[row, order[0]], 0)
        fields = candidates[row, order[: max(strong.sum(), 1)]]
        explanations.append([_reason(model, table, features, row, field) for field in fields])
    return explanations


def _candidates(model: Model, features: Floats) -> np.typing.NDArray[np.intp]:
    deviations = np.abs(model.encoder.usual.deviations(features))
    by_field = np.maximum.reduceat(deviations, model.encoder.starts)
    return np.argsort(-by_field.T, axis=1, kind="stable")[:, :CANDIDATES]


def _effects(model: Model, features: Floats, candidates: np.typing.NDArray[np.intp]) -> Floats:
    """What each field takes away when it is made typical, plus what it brings on its own.

    The first alone would miss fields that cover for each other, and the second those that
    matter only together.
    """
    chosen = model.encoder.owners[:, None, None] == candidates
    actual, typical = features[:, :, None], model.encoder.scaler.fill[:, None, None]
    variants = (np.where(mask, actual, typical) for mask in (~chosen, chosen, True, False))
    rarities = model.rarities(np.concatenate([*variants], axis=2).reshape(len(features), -1))
    tried = candidates.shape[1]
    parts = np.split(rarities.reshape(len(candidates), -1), [tried, 2 * tried, -1], axis=1)
    without, alone, whole, nothing = parts
    return np.asarray(whole - without + alone - nothing)


def _reason(model: Model, table: pa.Table, features: Floats, row: int, index: int) -> Reason:
    encoding = model.encoder.encodings[index]
    field, typical = encoding.field, encoding.typical
    number = float(features[model.encoder.starts[index], row])
    if field.kind == "number":
        return Reason(field.name, json_value(number), typical)
    if field.kind == "boolean":
        return Reason(field.name, None if np.isnan(number) else bool(number), bool(typical))
    column = find_column(table, field.name)
    return Reason(field.name, None if column is None else json_value(column[row].as_py()), typical)
