from pathlib import Path
from typing import Any

import click

from bmcfit.cli import options
from bmcfit.errors import InputError, Position, SolverError

MAX_RANDOM_FILES = 100_000


@click.command("export")
@click.argument("result", type=options.FILE)
@click.option("--format", "kind", type=options.any_case("endf", "csv"), required=True)
@click.option(
    "-o",
    "--output",
    type=options.FILE,
    required=True,
    help="The ENDF file; for csv, --random and --nuclide all, a new or empty folder.",
)
@click.option(
    "--template",
    type=options.EXISTING_FILE,
    multiple=True,
    help="An ENDF-6 evaluation, into which the fit is written. May be repeated.",
)
@click.option(
    "--covariance",
    type=options.any_case("mf33", "mf32", "none"),
    help="Of the cross sections (mf33) or of the parameters (mf32). The default is mf32 for "
    "resolved resonances, and else mf33.",
)
@click.option(
    "--random",
    type=click.IntRange(1, MAX_RANDOM_FILES),
    metavar="N",
    help="Write N evaluations drawn from the posterior, for Total Monte Carlo.",
)
@click.option("--seed", type=click.IntRange(0), help="For --random. By default, the result's.")
@click.option("--nuclide", help="One of several nuclides, or all; or an unnamed target's name.")
@click.option(
    "--no-cross-material", is_flag=True, help="Leave out the covariances with other nuclides."
)
@options.energy_range("Another range than the fitted one, as in 20keV 150keV.")
@click.option(
    "--mat",
    multiple=True,
    metavar="[NUCLIDE=]N",
    help="The ENDF material number. May be repeated for several nuclides.",
)
@click.option("--allow-unconverged", is_flag=True, help="Export a result that did not converge.")
def command(result: Path, kind: str, output: Path, allow_unconverged: bool, **given: Any) -> None:
    """Write a result as ENDF-6 files or CSV tables."""
    from bmcfit.results import storage

    record = storage.load(result)
    if output.exists() and output.samefile(result):
        raise InputError(f"will not replace the result, {result}: choose another name")
    if not record.converged and not allow_unconverged:
        faults = "".join(f"\n  {fault}" for fault in record.faults)
        cause = f"this result did not converge, so it needs --allow-unconverged{faults}"
        raise SolverError(cause, Position(str(result)))
    unset = (None, ())
    chosen = {key: each for key, each in given.items() if each not in unset and each is not False}
    if kind == "endf":
        from bmcfit.results.endf.options import EndfOptions
        from bmcfit.workflow.export_endf import export_endf

        options.echo_report(export_endf(record, result, output, EndfOptions(**chosen)))
    elif chosen:
        raise click.UsageError(f"--{next(iter(chosen)).replace('_', '-')} is for --format endf")
    else:
        from bmcfit.results.csv_files import export_csv

        options.echo_report(export_csv(record, output))
