from pathlib import Path

import click

from bmcfit.cli import options


@click.command("check")
@click.argument("deck", type=options.FILE)
@options.overrides
def command(deck: Path, overrides: tuple[str, ...]) -> None:
    """Check a deck and its data, and print it with its defaults.

    DECK is a YAML file, - for standard input, or a result. Nothing is solved or written.
    """
    from bmcfit.workflow.run import destination
    from bmcfit.workflow.study import accepted, open_deck, read_study

    loaded = open_deck(options.deck_source(deck), overrides)
    if "output" in loaded.root:
        destination(loaded)
    study = read_study(loaded.root)
    model = study.design.model.model
    # Preparing runs a smooth model to choose its energies, and a deck's code must not run here.
    if not (model.runs_code and model.smooth):
        accepted(study._replace(design=study.design.with_surfaces(None)))
    click.echo(study.resolved_deck().encode(), nl=False)
    for warning in study.warnings:
        click.echo(f"Warning: {warning}", err=True)
