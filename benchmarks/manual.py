"""The parts whose figures are on the manual's page of benchmarks."""

import budgeted
import drop_in
import exact
import local
import tables
from harness import main

_ALL = tables.PARTS | exact.PARTS | drop_in.PARTS | local.PARTS | budgeted.PARTS
_SHOWN = """
tables catboost unscaled auto-covtype
exact-fit exact-wide exact-small exact-path exact-rules nu probability
local-covtype local-trees local-cases local-budget
refined-speed images auto stream prequential drift
"""

if __name__ == "__main__":
    main(__doc__, {name: _ALL[name] for name in _SHOWN.split()})
