"""Refuse an allocation beyond the memory limit, before the process is killed."""

import math
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

_MEMBERSHIP = Path("/proc/self/cgroup")
_GROUPS = Path("/sys/fs/cgroup")
_DEFAULT_SHARE = 0.25


def require_memory(n_bytes: float, what: str, cure: str) -> None:
    """Raise ValueError("<what> needs <size> of memory, but ... <cure>") if too big."""
    limit = memory_limit()
    if n_bytes > limit:
        raise ValueError(
            f"{what} needs {n_bytes / 1e9:,.1f} GB of memory, but this process can "
            f"have {limit / 1e9:,.1f} GB at most. {cure}"
        )


def affordable(n_bytes: float) -> int:
    """Shrink the size of a default cache or budget, so that it leaves room for X."""
    return int(min(n_bytes, _DEFAULT_SHARE * memory_limit()))


def memory_limit() -> float:
    """Return the least limit of the machine, the control groups and the process."""
    if sys.platform == "win32":
        return math.inf
    import resource

    address_space = resource.getrlimit(resource.RLIMIT_AS)[0]
    if address_space == resource.RLIM_INFINITY:
        return _installed_memory()
    return min(address_space, _installed_memory())


@cache
def _installed_memory() -> int:
    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return min([physical, *_group_limits(_MEMBERSHIP, _GROUPS)])


def _group_limits(membership: Path, root: Path) -> Iterator[int]:
    """Yield the limits of this process's control groups, and of all above them.

    Slurm and systemd limit a group deep in the tree; a container sees its own as root.
    """
    lines = membership.read_text().splitlines() if membership.exists() else []
    for line in lines:
        _, controllers, name = line.split(":", 2)
        if not controllers:  # version 2
            tree, file = root, "memory.max"
        elif "memory" in controllers.split(","):
            tree, file = root / "memory", "memory.limit_in_bytes"
        else:
            continue
        group = Path(name.lstrip("/"))
        for folder in (group, *group.parents):
            with suppress(OSError, ValueError):  # no such file, or it reads "max"
                yield int((tree / folder / file).read_text())
