"""Every benchmark of the budgeted learners."""

import adapting
import hardware
import one_pass
import pictures
import refinement
import streams
from harness import main

# The cluster comes last, since its workers would disturb the other timings.
PARTS = (
    one_pass.PARTS
    | refinement.PARTS
    | hardware.PARTS
    | pictures.PARTS
    | adapting.PARTS
    | streams.PARTS
)

if __name__ == "__main__":
    main(__doc__, PARTS)
