from pathlib import Path

import click

from bmcfit.cli import options


@click.command("init")
@click.option("--example", metavar="NAME", help="A shipped example, with its data.")
@click.option("--nuclide", help="The target, such as Ta-181. By default, that of the first tape.")
@options.energy_range("What to fit, as in 4keV 140keV. By default, the tape's unresolved range.")
@click.option(
    "--endf", type=options.EXISTING_FILE, multiple=True, help="An ENDF-6 tape, for the priors."
)
@click.option(
    "--ripl",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="A copy of RIPL, for the levels and the priors.",
)
@click.option(
    "--exfor",
    type=click.Path(exists=True, path_type=Path),
    multiple=True,
    help="An EXFOR file of data, or a folder to search for them.",
)
@click.option(
    "--subentry",
    metavar="NUMBER[:POINTER]",
    multiple=True,
    help="Take only this data set from its file. By default, all that fit are taken.",
)
@click.option(
    "--uncertainty",
    metavar="SUBENTRY=COLUMNS",
    multiple=True,
    help="A set's statistical uncertainty: columns, or a figure such as 1%.",
)
@click.option(
    "--correlated",
    metavar="SUBENTRY=COLUMNS",
    multiple=True,
    help="A set's fully correlated columns, with commas between them.",
)
@click.option(
    "--normalization",
    metavar="SUBENTRY=PERCENT",
    multiple=True,
    help="The uncertainty of a set's normalisation, such as 2%, or 0 for none.",
)
@click.option(
    "--model",
    type=click.Choice(["urr", "resolved"]),
    help="By default, resolved if the energies lie within the tape's resolved range.",
)
@click.option(
    "--table",
    metavar="OBSERVABLE=FILE",
    multiple=True,
    help="Your own data on resolved resonances, as in transmission=foil.csv.",
)
@click.option(
    "--temperature",
    metavar="[SET=]VALUE",
    multiple=True,
    help="For resolved resonances: the sample's effective temperature, such as 300K.",
)
@click.option(
    "--thickness",
    metavar="[SET=]VALUE",
    multiple=True,
    help="For resolved resonances: the sample's thickness in atoms/b.",
)
@click.option(
    "--resolution",
    metavar="[SET=]VALUE",
    multiple=True,
    help="For resolved resonances: none, or as in '{flight_path: 50 m, time_fwhm: 2 ns}'.",
)
@click.option("-o", "--output", type=options.FILE, help="The deck (*.yaml), or a folder for it.")
def command(
    example: str | None,
    nuclide: str | None,
    energy_range: list[float] | None,
    endf: tuple[Path, ...],
    ripl: Path | None,
    exfor: tuple[Path, ...],
    subentry: tuple[str, ...],
    table: tuple[str, ...],
    model: str | None,
    output: Path | None,
    **keys: tuple[str, ...],
) -> None:
    """Write a starting deck for a nuclide, or copy a shipped example.

    --endf and the options for data can be given many times. No existing file is replaced.
    """
    from bmcfit.workflow import init

    given = nuclide, energy_range or (), endf, ripl, exfor, subentry, table, model
    if example and not any((*given, *keys.values())):
        report = init.write_example(example, output)
    elif (nuclide or endf) and not example:
        from bmcfit.workflow.starter.deck import StarterOptions

        report = init.write_starter(StarterOptions(*given, keys), output)
    else:
        names = ", ".join(init.examples())
        raise click.UsageError(
            f"give --nuclide or --endf, or else --example alone. The examples are {names}"
        )
    options.echo_report(report)
