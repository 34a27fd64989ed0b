"""The part of migration.py for a table's columns, which format 1 read by dtype."""

from collections.abc import Mapping
from typing import Any

from nbsgd._io.encoding import Record


def dense_encoding(states: list[Mapping[str, Any] | None]) -> Record:
    """Return the encoding of columns that had one encoder each, or none."""
    fields = {
        "readings": [each and _reading(each["kind"]) for each in states],
        "encoders": [[_encoder(each)] if each else [] for each in states],
        "reasons": ["" if each else "constant or an id" for each in states],
    }
    return Record("DenseEncoding", fields)


def _reading(kind: str) -> Record:
    """Levels matched only as spelled, and times came with any zone or none."""
    style, levels = ("verbatim", "all") if kind == "text" else ("", "none")
    own = {"kind": kind, "format": style, "levels": levels, "has_zone": None}
    blank = {"unit": "", "order": (), "length": 0, "n_unread": 0, "unread": ()}
    return Record("Reading", own | blank)


def _encoder(state: Mapping[str, Any]) -> Record:
    if state["kind"] != "text":
        return Record("NumberEncoder", dict(state))
    names = "levels", "n_indicators", "statistics"
    own = {name: state[name] for name in names}
    return Record("CategoryEncoder", own | {"spellings": ()})
