"""JSON: one object in each message, or on each line of a file."""

import json
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from streamad.records.batch import Decoded, Problems
from streamad.records.formats import Format
from streamad.records.json_layout import Layout
from streamad.records.tables import concatenated, from_records, leaves

_REFUSED = (ValueError, RecursionError)


class JsonFormat(Format):
    def __init__(self) -> None:
        self._layout = Layout()

    @classmethod
    def recognises(cls, name: str, head: bytes) -> bool:
        return name.endswith((".json", ".jsonl", ".ndjson")) or head.lstrip().startswith(b"{")

    def decode(self, payloads: Sequence[bytes]) -> Decoded:
        # One message at a time: joined into one buffer, a bad one would shift the rows after it.
        try:
            rows = list(map(self._layout.decode, payloads))
        except _REFUSED:
            return self._decode_mixed(payloads)
        return Decoded(self._layout.table(rows), {})

    def _decode_mixed(self, payloads: Sequence[bytes]) -> Decoded:
        """What the typed decoder refuses (NaN, a new key, a new type) gets a second hearing."""
        typed: dict[int, msgspec.Struct] = {}
        general: dict[int, dict[str, Any]] = {}
        problems: Problems = {}
        for index, payload in enumerate(payloads):
            try:
                typed[index] = self._layout.decode(payload)
            except _REFUSED:
                try:
                    general[index] = _any_object(payload)
                except _REFUSED as error:
                    problems[index] = f"not a JSON object: {error}"
        table = self._layout.table(list(typed.values()))
        if general:
            rest = from_records([dict(leaves(record)) for record in general.values()])
            order = np.argsort([*typed, *general])
            table = concatenated([table, rest]).take(order) if typed else rest
            self._layout.learn(list(general.values()))
        return Decoded(table, problems)


def _any_object(payload: bytes) -> dict[str, Any]:
    if not payload.strip():
        raise ValueError("the message is empty")
    record = json.loads(payload)
    if not isinstance(record, dict):
        raise ValueError("null" if record is None else f"a {type(record).__name__}")
    msgspec.json.encode(record)  # refuses half a surrogate pair, which no column could hold
    return record
