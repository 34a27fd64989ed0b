"""The thresholds by which refinement chooses between the primal and the dual."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Plan:
    """A fit uses the defaults. Other values force a route on any data."""

    # A starting model of up to this many vectors is refined without trying the dual.
    min_dual_size: int = 800
    # The dual is solved if its work is below this multiple of refinement's.
    dual_work_ratio: float = 1.0
    # SMO takes a few steps for each vector. Far beyond that, refinement is cheaper.
    smo_steps_per_vector: int = 200


DEFAULT_PLAN = Plan()
