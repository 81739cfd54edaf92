"""Many decks, each to its own result. One deck's failure does not stop the others.

Workers only compute. This process reads the decks and writes the files, so once it has ended,
for whatever reason, no file changes.
"""

import os
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from bmcfit.deck.loading import Deck, stored_deck
from bmcfit.deck.sources import Source
from bmcfit.errors import BmcfitError, InputError, SolverError, explain
from bmcfit.results import storage
from bmcfit.results.record import Result
from bmcfit.workflow.engine import Progress
from bmcfit.workflow.execution import KILLED, Execution, available_cores
from bmcfit.workflow.run import destination, run_study
from bmcfit.workflow.study import open_deck, read_study

Describe: TypeAlias = Callable[[Result], Any]
"""What to keep of a result once it is written. It must be a module's function, to be pickled."""
Finished: TypeAlias = Generator[tuple[int, "Outcome"], None, None]
"""Each job's index and outcome, as it ends."""


class Job(NamedTuple):
    name: str
    deck: Deck
    output: Path


class Outcome(NamedTuple):
    """What became of one deck."""

    name: str
    output: Path | None = None
    """None if no result was written."""
    description: Any = None
    error: BmcfitError | None = None
    """Also set for a result that was written, but did not converge."""
    content: bytes = b""
    """The result's file, until it is written."""

    @property
    def status(self) -> int:
        return self.error.status if self.error else 0


def plan(
    sources: Sequence[Path | Source],
    overrides: Sequence[str] = (),
    output: Path | None = None,
    folder: Path | None = None,
) -> list[Job | Outcome]:
    """A job for each deck, or its failure. Raises InputError if the jobs' files clash."""
    entries: list[Job | Outcome] = []
    for source in sources:
        name = source.name if isinstance(source, Source) else str(source)
        try:
            deck = open_deck(source, overrides)
            entries.append(Job(name, deck, destination(deck, output, folder)))
        except Exception as error:
            entries.append(Outcome(name, error=explain(error)))
    _check_clashes([entry for entry in entries if isinstance(entry, Job)])
    return entries


def run_batch(
    entries: Sequence[Job | Outcome],
    describe: Describe,
    execution: Execution,
    progress: Callable[[float], None] = lambda fraction: None,
) -> Generator[Outcome, None, None]:
    """Each entry's outcome, in order. A result is written as soon as it is ready."""
    jobs = [entry for entry in entries if isinstance(entry, Job)]
    places = [place for place, entry in enumerate(entries) if isinstance(entry, Job)]
    ready = {place: entry for place, entry in enumerate(entries) if isinstance(entry, Outcome)}
    with closing(_compute_all(jobs, describe, execution, progress)) as finished:
        for place in range(len(entries)):
            while place not in ready:
                index, outcome = next(finished)
                ready[places[index]] = _write(outcome)
            yield ready.pop(place)


def _check_clashes(jobs: Sequence[Job]) -> None:
    writers: dict[str, Job] = {}
    for job in jobs:
        if (other := writers.setdefault(os.path.realpath(job.output), job)) is not job:
            raise InputError(f"{other.name} and {job.name} would both write {job.output}")
    for job in jobs:
        for path in filter(None, (job.deck.path, *job.deck.bases)):
            if (other := writers.get(os.path.realpath(path), job)) is not job:
                raise InputError(
                    f"{job.name} reads {path}, which {other.name} would replace: "
                    "run them one after the other"
                )


def _compute_all(
    jobs: Sequence[Job], describe: Describe, execution: Execution, progress: Callable[[float], None]
) -> Finished:
    done = 0

    def compute_here(job: Job) -> Outcome:
        return _compute(job, describe, execution, lambda part: progress((done + part) / len(jobs)))

    workers = min(execution.jobs, len(jobs), available_cores())
    if execution.scheduler is not None:
        finished = _on_cluster(jobs, describe, execution, compute_here)
    elif workers > 1:
        from bmcfit.workflow.pool import map_unordered

        # The jobs that are left over go to each deck's model runs.
        share = execution._replace(jobs=execution.jobs // workers)
        compute = partial(_compute, describe=describe, execution=share)
        finished = map_unordered(compute, jobs, workers, _lost)
    else:
        finished = ((index, compute_here(job)) for index, job in enumerate(jobs))
    with closing(finished):
        for done, item in enumerate(finished, 1):
            progress(done / len(jobs))
            yield item


def _on_cluster(
    jobs: Sequence[Job], describe: Describe, execution: Execution, here: Callable[[Job], Outcome]
) -> Finished:
    """Decks go whole, with their files. One whose model is emulated stays, and sends its runs."""
    from bmcfit.workflow.cluster import Cluster

    sent: dict[int, Job] = {}
    kept: list[int] = []
    for index, job in enumerate(jobs):
        try:
            study = read_study(job.deck.root)
        except Exception as error:
            yield index, Outcome(job.name, error=explain(error))
            continue
        model = study.design.model.model
        if model.emulate or (model.runs_code and not execution.allow_code):
            kept.append(index)
        else:
            root = stored_deck(study.written_deck(), study.inputs, job.name)
            sent[index] = job._replace(deck=Deck(root, None))
    if sent and execution.scheduler is not None:
        compute = partial(_compute_there, describe=describe, allow_code=execution.allow_code)
        with closing(Cluster(execution.scheduler)) as cluster:
            places, finished = list(sent), cluster.map_unordered(compute, [*sent.values()], _lost)
            with closing(finished):
                yield from ((places[place], answer) for place, answer in finished)
    yield from ((index, here(jobs[index])) for index in kept)


def _compute_there(job: Job, describe: Describe, allow_code: bool) -> Outcome:
    from threadpoolctl import threadpool_limits

    # The limit is the whole process's. Restoring it would upset a deck in another thread.
    threadpool_limits(1, user_api="blas")
    return _compute(job, describe, Execution(allow_code))


def _compute(
    job: Job, describe: Describe, execution: Execution, progress: Progress = None
) -> Outcome:
    try:
        result = run_study(read_study(job.deck.root), progress, execution)
        fault = None if result.converged else SolverError(f"not converged: {result.faults[0]}")
        return Outcome(job.name, job.output, describe(result), fault, storage.encode(result))
    except Exception as error:
        return Outcome(job.name, error=explain(error))


def _lost(job: Job) -> Outcome:
    return Outcome(job.name, error=BmcfitError(KILLED))


def _write(outcome: Outcome) -> Outcome:
    if outcome.output is not None:
        try:
            storage.save(outcome.content, outcome.output)
        except BmcfitError as error:
            return Outcome(outcome.name, error=error)
    return outcome._replace(content=b"")
