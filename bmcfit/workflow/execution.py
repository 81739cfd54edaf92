"""Where and whether work may run. None of it changes a result, so none of it is in a deck."""

import os
import sys
from pathlib import Path
from typing import NamedTuple

KILLED = "the process that ran it was killed, perhaps for want of memory"


class Execution(NamedTuple):
    allow_code: bool = False
    """Whether a deck's own function or command may run."""
    jobs: int = 1
    """Decks, parts of one deck's sampling, or model runs, at once on this machine."""
    scheduler: str | None = None
    """The address of a Dask cluster, to use in place of this machine."""
    store: Path | None = None
    """The folder of finished model runs, if not the one beside the deck."""


def available_cores() -> int:
    """The cores that this process may use, which under a scheduler is not all of them."""
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
