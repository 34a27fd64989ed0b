"""Measure the figures on the manual's page of benchmarks."""

import budgeted
import exact
import intervals
import leaderboard
import local
import screening
import streams
import tables
import targets
import time_order
from harness import main

PARTS = {
    **tables.PARTS,
    **leaderboard.PARTS,
    **intervals.PARTS,
    **exact.PARTS,
    **screening.PARTS,
    **local.PARTS,
    **budgeted.PARTS,
    **targets.PARTS,
    **streams.PARTS,
    **time_order.PARTS,
}

if __name__ == "__main__":
    main(__doc__, PARTS)
