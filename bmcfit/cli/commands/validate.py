from pathlib import Path
from typing import Any

import click

from bmcfit.cli import options
from bmcfit.cli.progress import Progress
from bmcfit.errors import SolverError
from bmcfit.workflow.execution import Execution


@click.command("validate")
@click.argument("deck", type=options.FILE)
@options.method
@options.seed
@options.overrides
@click.option("--json", "as_json", is_flag=True, help="Print one line of JSON.")
@options.quiet
@options.allow_code
@options.jobs
@options.scheduler
@options.store
def command(
    deck: Path,
    method: str | None,
    seed: int | None,
    overrides: tuple[str, ...],
    as_json: bool,
    quiet: bool,
    **where: Any,
) -> None:
    """Leave out each experiment, and say who disagrees.

    DECK is a YAML file, - for standard input, or a result. It is solved once for each
    experiment, so --method gls is far quicker. Nothing is written. The exit status is 0 whoever
    disagrees, and 3 if a fit fails.
    """
    from bmcfit.results.digest import to_json
    from bmcfit.workflow.study import open_study
    from bmcfit.workflow.validate import validate

    progress = Progress(quiet=quiet)
    overrides += options.solver_overrides(method=method, seed=seed)
    outcome = validate(
        open_study(options.deck_source(deck), overrides), progress, Execution(**where)
    )
    progress.clear()
    if as_json or not quiet:
        click.echo(to_json(outcome.digest()) if as_json else outcome.summary())
    if outcome.faults:
        raise SolverError(outcome.faults[0])
