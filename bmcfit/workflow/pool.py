"""Work in other processes, which neither outlive this one nor take it down with them.

Each worker has a pipe of its own. The standard library's pools share one, so that a worker killed
for want of memory loses the others' work, or hangs them, and does not say what it was doing.
"""

import multiprocessing
import os
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from typing import Any, TypeVar, cast

from bmcfit.errors import BmcfitError
from bmcfit.inference.problem import Share
from bmcfit.workflow.execution import KILLED, available_cores

Item = TypeVar("Item")
Answer = TypeVar("Answer")

_WORTH_FORKING = 0.2
"""Seconds of work. Starting two workers and warming their memory takes about a quarter of that."""
_LONG_SOLVE = 0.4
"""Seconds, after which a new kind of work is shared out without first being timed here."""


def map_unordered(
    function: Callable[[Item], Answer],
    items: Sequence[Item],
    workers: int,
    lost: Callable[[Item], Answer],
) -> Generator[tuple[int, Answer], None, None]:
    """Each item's index and answer, as it is ready. If its worker dies, that is `lost(item)`."""
    # A forked worker has its imports and the items already, so it is sent only an index.
    context: Any = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    waiting = deque(range(len(items)))
    processes: dict[Any, Any] = {}
    working_on: dict[Any, int] = {}

    def give_next(pipe: Connection) -> None:
        working_on[pipe] = waiting.popleft()
        # If the worker is dead, reading its answer will show that.
        with suppress(ConnectionError):
            pipe.send(working_on[pipe])

    def stop(pipe: Connection) -> None:
        process = processes.pop(pipe)
        process.kill()
        process.join()
        pipe.close()

    try:
        while waiting or processes:
            while waiting and len(processes) < workers:
                pipe, theirs = context.Pipe()
                process = context.Process(target=_serve, args=(function, items, theirs))
                process.daemon = True
                process.start()
                processes[pipe] = process
                theirs.close()
                give_next(pipe)
            pipe, *_ = cast(list[Connection], wait(list(working_on)))
            index = working_on.pop(pipe)
            try:
                answer, is_alive = pipe.recv(), True
            except (EOFError, OSError):
                answer, is_alive = lost(items[index]), False
            if is_alive and waiting:
                give_next(pipe)
            else:
                stop(pipe)
            yield index, answer
    finally:
        for pipe in list(processes):
            stop(pipe)


def share_among(jobs: int) -> Share | None:
    """A way to share one solve's work among copies of this process, if it can have any."""
    workers = min(jobs, available_cores())
    # Only a forked worker has the solver's state, and a worker cannot have workers of its own.
    if workers < 2 or sys.platform != "linux" or multiprocessing.current_process().daemon:
        return None

    # What an item of each kind of work last took decides where the next is done, and never how.
    seconds: dict[str, float] = {}
    began = time.perf_counter()

    def share(function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        def guarded(item: Any) -> Any:
            try:
                return function(item)
            except Exception as error:
                return error

        kind, answers = function.__qualname__, list[Any]()
        while len(answers) < len(items):
            left, start = items[len(answers) :], time.perf_counter()
            untimed = _WORTH_FORKING if start - began > _LONG_SOLVE else 0.0
            if len(left) > 1 and seconds.get(kind, untimed) * len(left) > _WORTH_FORKING:
                found = dict(map_unordered(guarded, left, workers, lambda _: BmcfitError(KILLED)))
                answers += (found[index] for index in sorted(found))
                seconds[kind] = (time.perf_counter() - start) * workers / len(left)
            else:
                answers.append(function(left[0]))
                seconds[kind] = time.perf_counter() - start
        for failure in (each for each in answers if isinstance(each, Exception)):
            raise failure
        return answers

    return share


def _serve(function: Callable[[Any], Any], items: Sequence[Any], pipe: Connection) -> None:
    # Ctrl-C reaches every process of the job, and is the parent's to act on.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    with suppress(EOFError, ConnectionError):
        while True:
            pipe.send(function(items[pipe.recv()]))


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)
