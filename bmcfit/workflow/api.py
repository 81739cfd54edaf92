"""What the command gives, for Python."""

import json
import os
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from bmcfit.deck.sources import Source
from bmcfit.errors import InputError
from bmcfit.results import storage
from bmcfit.results.record import Result
from bmcfit.results.summary import summarise
from bmcfit.workflow.execution import Execution
from bmcfit.workflow.run import destination, run_study
from bmcfit.workflow.study import open_deck, read_study

__all__ = ["load", "run", "summarise"]


def run(
    deck: str | os.PathLike[str] | Mapping[str, Any],
    output: str | os.PathLike[str] | None = None,
    *,
    method: str | None = None,
    seed: int | None = None,
    overrides: Mapping[str, Any] | None = None,
    write: bool = True,
    allow_code: bool = False,
    jobs: int = 1,
    scheduler: str | None = None,
    store: str | os.PathLike[str] | None = None,
) -> Result:
    """Solve a deck and write its result, as `bmcfit run` does.

    `deck` is the path of a deck or of a result, or the deck itself as a mapping. A mapping's paths
    start from the working directory, and its result is written only if an output is named.
    `overrides` are the command's `--set`: {"solver.nuisance": "fit"}. The last four are its
    options of those names. All but `jobs` are for a model that is a function or a command.

    Raises InputError, SolverError or ModelError. A result that did not converge is returned,
    with a warning.
    """
    if jobs < 1:
        raise InputError(f"jobs must be at least 1, not {jobs}")
    execution = Execution(allow_code, jobs, scheduler, Path(store) if store else None)
    chosen = {"solver.method": method, "solver.seed": seed}
    changes = {**(overrides or {}), **{k: v for k, v in chosen.items() if v is not None}}
    source = (
        Source("<dict>", _as_yaml(dict(deck)).encode()) if isinstance(deck, Mapping) else Path(deck)
    )
    loaded = open_deck(source, [f"{key}={_as_yaml(value)}" for key, value in changes.items()])
    write = write and bool(output or loaded.path or "output" in loaded.root)
    path = destination(loaded, Path(output) if output else None) if write else None
    # On one thread, BLAS sums in the order that it does for the command.
    with threadpool_limits(1, user_api="blas"):
        result = run_study(read_study(loaded.root), None, execution)
    if path is not None:
        storage.save(storage.encode(result), path)
    if not result.converged:
        warnings.warn(f"not converged: {result.faults[0]}", stacklevel=2)
    return result


def load(path: str | os.PathLike[str]) -> Result:
    """Read a result. Raises InputError if the file is damaged or is no bmcfit result."""
    return storage.load(Path(path))


def _as_yaml(data: object) -> str:
    # JSON is YAML, and its encoder has a hook for arrays and paths.
    return json.dumps(data, default=_as_data, ensure_ascii=False)


def _as_data(value: Any) -> object:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    raise InputError(f"a deck holds numbers, text, lists and dicts, and no {type(value).__name__}")
