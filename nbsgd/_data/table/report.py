"""What `columns_` shows of each column."""

from typing import Any

from nbsgd._data.table.columns import NONE, ORDERED, TEXT, WORDS, Reading


def describe_column(name: Any, reading: Reading | None, reason: str) -> dict[str, Any]:
    """Return one row of `columns_`. `reason` is empty for a column that is used."""
    shown = reading or Reading(TEXT)
    read_as = shown.kind
    parts = [shown.format, shown.unit, "UTC" * bool(shown.has_zone)]
    if shown.kind == TEXT:
        names = {WORDS: "words", ORDERED: "ordered levels"}
        read_as, parts = names.get(shown.format, "levels"), [" < ".join(shown.order)]
    elif shown.levels != NONE:
        read_as += " and levels"
    return {
        "name": name,
        "read_as": read_as if reading else None,
        "format": ", ".join(filter(None, parts)) or None,
        "n_unread": shown.n_unread,
        "unread": list(shown.unread),
        "left_out": reason or None,
    }
