"""A stored class's annotations decide what is written and read."""

from dataclasses import dataclass, replace
from typing import Annotated, Any

import numpy as np
import pytest
from numpy.testing import assert_equal
from scipy import sparse

from nbsgd._io.constraints import Array, Columns, Count, DenseOrSparse, Positive, Width
from nbsgd._io.encoding import Record
from nbsgd._io.fields import read_record, stored, write_record


@stored("TestPart")
@dataclass(frozen=True)
class Part:
    weights: Annotated[np.ndarray, Array("n_features")]


@stored("TestWhole")
@dataclass(frozen=True)
class Whole:
    width: Width
    codes: Annotated[np.ndarray, Array("n", dtype=np.integer)]
    rows: Annotated[Any, DenseOrSparse("n", "n_features")]
    table: Annotated[dict[str, np.ndarray], Columns("step")]
    count: Count
    scale: Positive
    offset: float | None
    flag: bool
    names: tuple[str, ...]
    part: Part

    def validate(self):
        if self.count > len(self.codes):
            raise ValueError("count exceeds the codes")


TABLE = {"step": np.arange(4), "time": np.ones(4)}
WHOLE = Whole(
    3, np.arange(2), np.eye(2, 3), TABLE, 1, 0.5, None, True, ("a",), Part(np.ones(3))
)


def test_a_record_is_read_back_as_a_copy():
    twin = read_record(write_record(WHOLE), Whole)
    assert_equal(
        vars(twin) | {"part": vars(twin.part)}, vars(WHOLE) | {"part": vars(WHOLE.part)}
    )
    assert not np.shares_memory(twin.codes, WHOLE.codes)


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("codes", [0, 1], "codes is not an array"),
        ("codes", np.ones(2), "codes has the unexpected dtype"),
        ("codes", np.ones((2, 1), int), "codes has shape"),
        ("codes", np.arange(5), "rows has shape"),
        ("width", 4, "rows has shape"),
        ("rows", sparse.csr_array(np.full((2, 3), np.nan)), "rows contains NaN"),
        ("table", {"time": np.ones(4)}, "table must have the columns"),
        ("table", TABLE | {"time": np.ones(3)}, "time has shape"),
        ("table", {"step": np.array(["a"])}, "step has the unexpected dtype"),
        ("count", -1, "count must be an integer >= 0"),
        ("count", 1.0, "count must be an integer"),
        ("count", 3, "count exceeds the codes"),
        ("scale", 0.0, "scale must be a finite number > 0"),
        ("scale", None, "scale must be a finite number"),
        ("offset", np.inf, "offset must be a finite number"),
        ("flag", 1, "flag must be True or False"),
        ("names", "a", "names has the unexpected type"),
        ("names", (1,), "names has the unexpected type"),
        ("part", WHOLE.codes, "not of the kind"),
        ("part", Part(np.ones(2)), "weights has shape"),
        ("part", Part(np.full(3, np.inf)), "weights contains NaN or infinity"),
    ],
)
def test_the_writer_and_the_reader_refuse_alike(name, value, message):
    with pytest.raises(ValueError, match=message):
        write_record(replace(WHOLE, **{name: value}))
    record = write_record(WHOLE)
    record.fields[name] = (
        Record("TestPart", vars(value)) if isinstance(value, Part) else value
    )
    with pytest.raises(ValueError, match=message):
        read_record(record)


def test_another_class_or_an_unknown_field_is_refused():
    record = write_record(WHOLE)
    with pytest.raises(ValueError, match="not of the kind"):
        read_record(record, Part)
    record.fields["extra"] = 1
    with pytest.raises(ValueError, match=r"unknown entries \['extra'\]"):
        read_record(record)
