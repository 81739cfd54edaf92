from pathlib import Path

import click

from bmcfit.cli import options


class _WithTapes(click.Command):
    """Its --endf takes every file up to the next option, as a shell's pattern gives them."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        spread: list[str] = []
        option = ""
        for index, word in enumerate(args):
            if word == "--":
                spread += args[index:]
                break
            if word.startswith("-"):
                option = word.partition("=")[0]
            elif option == "--endf" and spread[-1] != option:
                spread.append(option)
            spread.append(word)
        return super().parse_args(ctx, spread)


@click.command("report", cls=_WithTapes)
@click.argument("paths", metavar="RESULT...", nargs=-1, required=True, type=options.FILE)
@click.option("-o", "--output", type=options.FILE, help="The page. Default: RESULT with .html.")
@click.option("--figures", "folder", type=options.FILE, help="Save each figure in this folder too.")
@click.option(
    "--format",
    "formats",
    type=options.any_case("pdf", "svg", "png"),
    multiple=True,
    help="Of the saved figures; may be repeated. Default: pdf.",
)
@click.option("--parameters", metavar="A,B,...", default="", help="Those of the corner plot.")
@click.option(
    "--endf",
    "tapes",
    metavar="TAPE...",
    type=options.EXISTING_FILE,
    multiple=True,
    help="Draw these evaluations beside the fit. Name each RESULT before them.",
)
@click.option("--table", type=options.FILE, help="Write their group ratios to this CSV file too.")
def command(
    paths: tuple[Path, ...],
    output: Path | None,
    folder: Path | None,
    formats: tuple[str, ...],
    parameters: str,
    tapes: tuple[Path, ...],
    table: Path | None,
) -> None:
    """Write plots and tables of results to one HTML file.

    Several results are overlaid. Code that a deck names is never run.
    """
    from bmcfit.workflow.report import write_report

    if formats and folder is None:
        raise click.UsageError("--format is that of the saved figures, and needs --figures FOLDER")
    if table and not tapes:
        raise click.UsageError("--table holds the ratios of other evaluations: give --endf TAPE")
    names = list(dict.fromkeys(name.strip() for name in parameters.split(",") if name.strip()))
    page = output or paths[0].parent / f"{paths[0].stem}.html"
    if folder and not formats:
        formats = ("pdf",)
    write_report(paths, page, folder, formats, names, tapes, table)
    click.echo(f"Wrote {page}, and its figures in {folder}" if folder else f"Wrote {page}")
    if table:
        click.echo(f"Wrote {table}")
