"""The `bmcfit` command. Each module in `commands/` defines `command`, and is loaded on demand."""

import atexit
import gc
import importlib
import io
import os
import signal
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from types import FrameType
from typing import Any, NoReturn

import click

from bmcfit.errors import explain, suggestion
from bmcfit.version import __version__

SYSTEM_FAILED = 4
INTERRUPTED = 130
PIPE_CLOSED = 141
_THREAD_COUNTS = (
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "BLIS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(path.stem for path in Path(__file__).with_name("commands").glob("[a-z]*.py"))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            if not ctx.resilient_parsing:
                hint = suggestion(cmd_name, self.list_commands(ctx))
                ctx.fail(f"no such command '{cmd_name}'{hint}")
            return None
        command: click.Command = importlib.import_module(f"{__name__}.commands.{cmd_name}").command
        return command

    def invoke(self, ctx: click.Context) -> None:
        # Left to itself, click exits with 1 for most failures, which here means "results differ".
        try:
            super().invoke(ctx)
        except KeyboardInterrupt:
            click.echo("interrupted", err=True)
            ctx.exit(INTERRUPTED)
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            ctx.exit(PIPE_CLOSED)
        except (click.ClickException, click.exceptions.Exit):
            raise
        except Exception as error:
            failure = explain(error)
            click.echo(f"error: {failure}", err=True)
            ctx.exit(failure.status)


@click.group("bmcfit", cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="bmcfit")
def cli() -> None:
    """Bayesian Monte Carlo fits of nuclear data.

    \b
    Exit status:
      0  success
      1  compare found a difference
      2  bad usage, deck or data
      3  the answer did not converge, or cannot be trusted
      4  the model or the system failed
    """


class _Terminated(BaseException):
    """SIGTERM, raised so that scratch files are removed on the way out."""


def _terminate(number: int, frame: FrameType | None) -> NoReturn:
    raise _Terminated


def _keep_interrupts(unraisable: "sys.UnraisableHookArgs") -> None:
    """Python drops a signal that lands in a finaliser, and h5py runs many: send it again."""
    error = unraisable.exc_value
    if not isinstance(error, KeyboardInterrupt | _Terminated):
        sys.__unraisablehook__(unraisable)
        return
    number = signal.SIGTERM if isinstance(error, _Terminated) else signal.SIGINT
    threading.Timer(0.01, os.kill, [os.getpid(), number]).start()


class _Messages(io.FileIO):
    """Standard error. A message that cannot be written must not change the exit status."""

    def write(self, data: Any) -> int:
        with suppress(OSError):
            return super().write(data)
        return len(data)


def _prepare_streams() -> None:
    """Closed streams are taken as /dev/null, and what an encoding lacks is written as an escape."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, Path(os.devnull).open(mode))  # noqa: SIM115
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors == "strict":
        sys.stdout.reconfigure(errors="backslashreplace")
    messages = io.BufferedWriter(_Messages(sys.stderr.fileno(), "w", closefd=False))
    sys.stderr = io.TextIOWrapper(
        messages, sys.stderr.encoding, "backslashreplace", line_buffering=True
    )


def _leave(statuses: list[int]) -> None:
    """End the process without taking its modules apart, which is a twentieth of a small run.

    Every file is closed by now, and a user's own code runs only in other processes.
    """
    if statuses:
        with suppress(OSError):
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(statuses[0])


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command line, and exit."""
    # BLAS reads these when numpy loads. On one thread its sums, and so the results, are the same
    # from run to run, and parallel workers do not compete for cores.
    os.environ.update(dict.fromkeys(_THREAD_COUNTS, "1"))
    # An OpenBLAS built with OpenMP reads only this, which a user may have set for their own model.
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    sys.unraisablehook = _keep_interrupts
    # Searching the libraries' objects for cycles, while they load and again at exit, would be a
    # tenth of a small run.
    gc.set_threshold(100_000)
    _prepare_streams()
    if signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
        signal.signal(signal.SIGTERM, _terminate)
    # The first handler to be registered is the last to run, so the libraries' own still do.
    statuses: list[int] = []
    atexit.register(_leave, statuses)
    try:
        cli.main(arguments, prog_name="bmcfit")
    except SystemExit as end:
        if isinstance(end.code, int):
            statuses.append(end.code)
        raise
    except _Terminated:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.raise_signal(signal.SIGTERM)
    except OSError as error:
        # Help that cannot be printed.
        click.echo(f"error: {error.strerror}", err=True)
        os._exit(SYSTEM_FAILED)
    finally:
        gc.freeze()
