from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from bmcfit.cli import options
from bmcfit.cli.progress import Progress
from bmcfit.errors import InputError
from bmcfit.workflow.execution import Execution

if TYPE_CHECKING:
    from bmcfit.workflow.batch import Outcome


@click.command("run")
@click.argument("decks", metavar="DECK...", nargs=-1, required=True, type=options.FILE)
@click.option("-o", "--output", metavar="FILE", type=options.FILE, help="Where the result goes.")
@click.option(
    "--output-dir", metavar="FOLDER", type=options.FILE, help="Write each DECK.h5 in this folder."
)
@options.method
@options.seed
@options.overrides
@click.option("--json", "as_json", is_flag=True, help="Print one line of JSON for each deck.")
@options.quiet
@options.allow_code
@options.jobs
@options.scheduler
@options.store
def command(
    decks: tuple[Path, ...],
    output: Path | None,
    output_dir: Path | None,
    method: str | None,
    seed: int | None,
    overrides: tuple[str, ...],
    as_json: bool,
    quiet: bool,
    **where: Any,
) -> None:
    """Solve, write the result and print a summary.

    A DECK is a YAML file, - for standard input, or a result to run again. With several, a
    failure does not stop the others, and the exit status is the worst of theirs.
    """
    from bmcfit.formats.files import make_folder
    from bmcfit.workflow import batch

    _check_usage(decks, output, output_dir)
    if output_dir:
        make_folder(output_dir)
    overrides += options.solver_overrides(method=method, seed=seed)
    entries = batch.plan(list(map(options.deck_source, decks)), overrides, output, output_dir)
    progress = Progress(quiet=quiet)
    statuses = []
    outcomes = batch.run_batch(entries, _describer(as_json), Execution(**where), progress)
    with closing(outcomes):
        for outcome in outcomes:
            progress.clear()
            if as_json:
                _print_json(outcome)
            elif outcome.output and not quiet:
                _print_summary(outcome, several=len(decks) > 1)
            if outcome.error:
                _print_failure(outcome)
            statuses.append(outcome.status)
    if len(decks) > 1 and any(statuses):
        click.echo(f"{len(statuses) - statuses.count(0)} of {len(decks)} decks failed", err=True)
    click.get_current_context().exit(max(statuses))


def _check_usage(decks: tuple[Path, ...], output: Path | None, folder: Path | None) -> None:
    if decks.count(Path("-")) > 1:
        raise InputError("standard input holds only one deck")
    if output and folder:
        raise InputError("give either -o or --output-dir")
    if output and len(decks) > 1:
        raise InputError(f"{decks[0]} and {decks[1]} would both write {output}: use --output-dir")
    if output == Path("-"):
        raise InputError("a result cannot go to standard output: use --json")


def _describer(as_json: bool) -> Callable[..., Any]:
    if as_json:
        from bmcfit.results.digest import digest

        return digest
    from bmcfit.results.summary import summarise

    return summarise


def _print_json(outcome: "Outcome") -> None:
    from bmcfit.results.digest import to_json

    line = {
        "deck": outcome.name,
        "status": outcome.status,
        "output": outcome.output and str(outcome.output),
        "error": outcome.error and str(outcome.error),
    }
    click.echo(to_json(line | (outcome.description or {})))


def _print_summary(outcome: "Outcome", several: bool) -> None:
    summary = f"{outcome.description}\n\nWrote {outcome.output}"
    click.echo(f"==> {outcome.name} <==\n{summary}\n" if several else summary)


def _print_failure(outcome: "Outcome") -> None:
    message = str(outcome.error)
    named = message.startswith(f"{outcome.name}:")
    click.echo(f"error: {message}" if named else f"error: {outcome.name}: {message}", err=True)
