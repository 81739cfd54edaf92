"""Real runs of a user's model: each is made once, wherever there is a worker, and then kept."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from typing import NamedTuple, NoReturn, Protocol, TypeAlias

import numpy as np

from bmcfit.arrays import Array
from bmcfit.errors import ModelError
from bmcfit.models.own.digits import decade
from bmcfit.models.own.processes import Workers
from bmcfit.models.own.program import Program, describe
from bmcfit.models.own.request import RunRequest
from bmcfit.workflow.engine import Progress
from bmcfit.workflow.own.store import Store

_STORE_FORMAT = 2
_TYPICAL_RUNS = 100
"""How many runs remain is never known, so progress supposes this many."""
_FIRST_CHECKS = 3
"""Stored runs that are made again before any is trusted. Each later round checks one more."""
_SAME = 1e-6
"""By what fraction a run that is made again may differ, as when sums are taken in another order."""

Keep: TypeAlias = Callable[[int, Array], None]
"""Takes a run's place in its round and what it gave (2, K), as soon as it has ended."""


class RunPlan(NamedTuple):
    """All that a worker needs for a run, but the inputs' values."""

    program: Program
    digest: str
    request: RunRequest

    def execute(self, workers: Workers, values: Mapping[str, float]) -> Array:
        program = self.program
        outputs = program.call(workers, program.code.run, (self.request, values), describe(values))
        if program.digest() != self.digest:
            raise ModelError(
                f"the model {program.label} has changed since the job began, or is not the same on "
                f"every worker: see {', '.join(map(str, program.installed))}"
            )
        return outputs


class Runner(Protocol):
    def run(self, plan: RunPlan, sets: Sequence[Mapping[str, float]], keep: Keep) -> Iterator[None]:
        """Make a run for each set of values, and yield as each ends. The first failure raises."""

    def close(self) -> None: ...


class LocalRunner:
    """`jobs` runs at once, however many cores there are: a run may do nothing but wait."""

    def __init__(self, program: Program, jobs: int) -> None:
        self._workers = program.workers()
        self._threads = ThreadPoolExecutor(jobs)

    def run(self, plan: RunPlan, sets: Sequence[Mapping[str, float]], keep: Keep) -> Iterator[None]:
        def work(index: int) -> None:
            keep(index, plan.execute(self._workers, sets[index]))

        for future in as_completed([self._threads.submit(work, i) for i in range(len(sets))]):
            yield future.result()

    def close(self) -> None:
        self._workers.close()
        self._threads.shutdown(cancel_futures=True)


class ModelRuns:
    """The runs of one job."""

    def __init__(
        self,
        program: Program,
        fixed: Mapping[str, float],
        free: Sequence[str],
        runner: Runner,
        store: Path,
        keep_finished: bool,
    ) -> None:
        self._program, self._fixed, self.free = program, fixed, free
        self._runner, self._root, self._keep_finished = runner, store, keep_finished
        self.digest = program.digest()
        self._stores: dict[bytes, Store] = {}
        self._reused = False
        self.known: dict[tuple[bytes, bytes], Array] = {}
        """The outputs of each run that this job has made or reused, by its key and inputs."""
        self.cut_short = False
        """Whether the budget was spent, so that the job is to be taken up again."""

    def stage(self, request: RunRequest, progress: Progress = None) -> "RealStage":
        picks = [(reaction, places.tolist()) for reaction, places in request.picks]
        key = (_STORE_FORMAT, self.digest, self._fixed, self.free, request.energies.tolist(), picks)
        plan = RunPlan(self._program, self.digest, request)
        return RealStage(self, plan, repr(key).encode(), progress)

    def finish(self) -> None:
        """Mark the stores as finished, so that a later job reuses them only with --store."""
        if not self.cut_short:
            for store in self._stores.values():
                store.finish()

    def outputs(self, plan: RunPlan, key: bytes, values: Array, progress: Progress) -> Array:
        """(2, K, B) outputs and their rounding, at the free inputs' values (p, B)."""
        if key not in self._stores:
            self._stores[key] = Store(self._root, key, self._keep_finished)
        store = self._stores[key]
        distinct = {column.tobytes(): column for column in values.T}
        wanted = [column for name, column in distinct.items() if (key, name) not in self.known]
        for column, outputs in self._trusted(plan, store, wanted):
            self.known[key, column.tobytes()] = outputs
        missing = [column for column in wanted if (key, column.tobytes()) not in self.known]

        def keep(index: int, outputs: Array) -> None:
            store.put(missing[index], outputs)
            self.known[key, missing[index].tobytes()] = outputs

        for _ in self._run(plan, missing, keep):
            if progress:
                progress(len(self.known) / (len(self.known) + _TYPICAL_RUNS))
        return np.stack([self.known[key, column.tobytes()] for column in values.T], axis=-1)

    def _run(self, plan: RunPlan, columns: Sequence[Array], keep: Keep) -> Iterator[None]:
        named = (dict(zip(self.free, column.tolist(), strict=True)) for column in columns)
        return self._runner.run(plan, [{**free, **self._fixed} for free in named], keep)

    def _trusted(
        self, plan: RunPlan, store: Store, wanted: Sequence[Array]
    ) -> list[tuple[Array, Array]]:
        """The wanted runs that the store has, if a few of them come out the same again."""
        stored = [(column, found) for column in wanted if (found := store.get(column)) is not None]
        checked = stored[-(1 if self._reused else _FIRST_CHECKS) :]
        again: dict[int, Array] = {}
        list(self._run(plan, [column for column, _ in checked], again.__setitem__))
        if all(np.allclose(again[i], old, _SAME, 0) for i, (_, old) in enumerate(checked)):
            self._reused |= bool(stored)
            return stored
        for each in self._stores.values():
            each.clear()
        if self._reused:
            raise ModelError(
                f"the model {self._program.label} no longer gives what it gave for the runs in "
                f"{self._root}. Those are now discarded: start the job again"
            )
        return []


class RealStage:
    """A Stage without derivatives, which only an emulator can afford."""

    def __init__(self, runs: ModelRuns, plan: RunPlan, key: bytes, progress: Progress) -> None:
        self._runs, self._plan, self._key, self._progress = runs, plan, key, progress
        self.size = plan.request.size
        self._finest = self._share = self._largest = np.zeros(self.size)

    def __call__(self, values: Array) -> Array:
        outputs, steps = self._runs.outputs(self._plan, self._key, values, self._progress)
        # A run that drops its last zeros overstates its step, so the finest shows the format.
        self._finest, self._share = steps.min(axis=1), (steps / decade(outputs)).min(axis=1)
        self._largest = np.abs(outputs).max(axis=1)
        return np.asarray(outputs)

    def rounding(self, outputs: Array | None = None) -> Array:
        """(K,) the steps to which such outputs are rounded, or the latest round's largest.

        With a fixed number of significant digits, the step grows tenfold at each power of ten.
        """
        size = decade(self._largest if outputs is None else outputs)
        return np.maximum(self._finest, self._share * size)

    def linearise(self, values: Array) -> NoReturn:
        raise TypeError("real runs give no derivatives")
