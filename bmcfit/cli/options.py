"""Options and arguments that several commands share."""

import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from bmcfit.inference.settings import METHODS

if TYPE_CHECKING:
    from bmcfit.deck.sources import Source

FILE = click.Path(path_type=Path, readable=False)
"""A path that the shell can complete. The command itself says what is wrong with it."""
EXISTING_FILE = click.Path(path_type=Path, exists=True, dir_okay=False)

overrides = click.option(
    "--set",
    "overrides",
    metavar="KEY=VALUE",
    multiple=True,
    help="Change a key of the deck, as in solver.nuisance=fit. The value is YAML.",
)
seed = click.option("--seed", metavar="N", type=click.IntRange(0), help="The random seed.")
allow_code = click.option(
    "--allow-code", is_flag=True, help="Run the function or command that a deck names as its model."
)
jobs = click.option(
    "-j",
    "--jobs",
    metavar="N",
    type=click.IntRange(1),
    default=1,
    help="Use this many cores, for several decks or for one, or run this many model runs at once.",
)
scheduler = click.option(
    "--scheduler", metavar="ADDRESS", help="Send the decks or model runs to this Dask cluster."
)
store = click.option(
    "--store",
    metavar="FOLDER",
    type=FILE,
    help="Keep finished model runs here, and not in bmcfit-runs beside the deck.",
)


def any_case(*words: str) -> click.Choice[str]:
    return click.Choice(words, case_sensitive=False)


method = click.option("--method", type=any_case(*METHODS), help="The solver.")
quiet = click.option("-q", "--quiet", is_flag=True, help="Print no summary and no progress.")


def energy_range(description: str) -> Callable[[Any], Any]:
    """The option --energy-range, whose value is its two ends in eV, or None."""

    def in_ev(context: click.Context, option: click.Parameter, ends: Any) -> list[float] | None:
        from bmcfit.deck.node import option_energies

        return option_energies("--energy-range", ends) if ends else None

    return click.option(
        "--energy-range", nargs=2, metavar="LOW HIGH", callback=in_ev, help=description
    )


def echo_report(lines: Iterable[str]) -> None:
    """Print what a command has done. Its warnings go to standard error."""
    for line in lines:
        click.echo(line, err=line.startswith("Warning"))


def solver_overrides(**chosen: object) -> tuple[str, ...]:
    """Options such as --seed, as the --set options that they are short for."""
    return tuple(f"solver.{key}={value}" for key, value in chosen.items() if value is not None)


def deck_source(path: Path) -> "Path | Source":
    """The path itself, or what is on standard input if it is `-`."""
    from bmcfit.deck.document import MAX_DECK_BYTES
    from bmcfit.deck.sources import Source

    return (
        Source("<stdin>", sys.stdin.buffer.read(MAX_DECK_BYTES + 1)) if str(path) == "-" else path
    )
