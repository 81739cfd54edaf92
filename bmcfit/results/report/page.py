"""The report's page: one HTML file with no script, which asks the network for nothing."""

import re
from base64 import b64encode
from collections.abc import Iterable, Iterator, Mapping, Sequence
from html import escape
from itertools import chain
from typing import NamedTuple

from bmcfit.results import text
from bmcfit.results.levels import LEVEL_TABLE_NOTE, level_table, levels_of, other_rows
from bmcfit.results.record import Nuisance, Result
from bmcfit.results.report import (
    corner,
    covariance_figures,
    data_figures,
    disagreement_figures,
    library_figures,
    parameter_figures,
    resonance_figures,
    shielding_figure,
    style,
)
from bmcfit.results.report.entry import ReportedResult, naming, parameter_labels
from bmcfit.results.report.style import Plot
from bmcfit.results.summary import METHODS, TREATMENTS, summarise, unstated_tables

_HEAD = f"""<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="generator" content="{style.SIGNATURE}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<link rel="icon" href="data:,">
<style>
body {{ font: 15px/1.45 system-ui, sans-serif; color: #1a1a1a; background: white;
       max-width: 62rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }}
h1 {{ font-size: 1.6rem }}
h2 {{ font-size: 1.2rem; margin-top: 2.2rem; border-bottom: 1px solid #ccc }}
nav a {{ margin-right: 1rem; color: #0060a0; white-space: nowrap }}
figure {{ margin: 1.5rem 0; break-inside: avoid }}
img {{ max-width: 100% }}
figcaption {{ color: #555; font-size: 0.9rem }}
.table, pre {{ overflow-x: auto }}
table {{ border-collapse: collapse; margin: 1rem 0; font-variant-numeric: tabular-nums }}
th, td {{ padding: 0.15rem 0.7rem; text-align: right; white-space: nowrap }}
th {{ border-bottom: 1px solid #888 }}
.ratios {{ font-size: 0.85rem }}
.ratios th, .ratios td {{ padding: 0.15rem 0.4rem }}
.ratios th {{ white-space: normal; overflow-wrap: normal; vertical-align: bottom }}
tr > :first-child {{ text-align: left }}
tr:nth-child(even), pre {{ background: #f5f5f5 }}
pre {{ padding: 0.8rem; font-size: 0.8rem }}
.fault, .warning {{ padding: 0.1rem 1rem; margin: 1rem 0; border-left: 5px solid }}
.fault {{ background: #fde3e0; border-color: #b3261e }}
.warning {{ background: #fff6dd; border-color: #e69f00 }}
</style>"""
_PIXELS_PER_INCH = 132
_MOST_OPEN_LEVELS = 40


class Report(NamedTuple):
    page: bytes
    figures: dict[str, bytes]
    """By file name, in each format that was asked for."""


def make_report(
    entries: Sequence[ReportedResult], parameters: Sequence[str] = (), formats: Sequence[str] = ()
) -> Report:
    """`parameters` are those of the corner plot. `formats` are any of pdf, svg and png."""
    figures: dict[str, bytes] = {}
    stems: set[str] = set()
    title = escape(text.printable(entries[0].result.title) or "bmcfit result")
    html = [_HEAD, f"<title>{title}</title>", *_faults(entries), f"<h1>{title}</h1>"]
    html += _introduction(entries)
    with style.house_style():
        body: list[str] = []
        headings: list[str] = []
        sections = _sections(entries, parameters or corner.most_informed(entries))
        for heading, parts in sections.items():
            blocks = []
            for part in parts:
                if isinstance(part, Plot):
                    stem = _new_stem(part.name, stems)
                    blocks.append(_figure(part, stem))
                    _mark_unconverged(part, entries)
                    figures |= {f"{stem}.{f}": style.encode(part.figure, f) for f in formats}
                else:
                    blocks.append(part)
            if blocks:
                headings.append(f'<a href="#section-{len(headings)}">{heading}</a>')
                body += [f'<h2 id="section-{len(headings) - 1}">{heading}</h2>', *blocks]
    html += [f"<nav>{' '.join(headings)}</nav>", *body, "</html>\n"]
    return Report("\n".join(html).encode(errors="replace"), figures)


def _sections(
    entries: Sequence[ReportedResult], names: Sequence[str]
) -> Mapping[str, Iterable[Plot | str]]:
    return {
        "Parameters": [
            *(_level_table(entry, len(entries)) for entry in entries if levels_of(entry.result)),
            *(_parameter_table(entry, len(entries)) for entry in entries),
            *parameter_figures.pull_plots(entries),
            corner.corner_plot(entries, names),
        ],
        "Data": chain(
            resonance_figures.resonance_plots(entries),
            data_figures.data_plots(entries),
            shielding_figure.shielding_plots(entries),
        ),
        "Who disagrees": chain(
            disagreement_figures.experiment_plots(entries),
            disagreement_figures.defect_plots(entries),
            _disagreement_tables(entries),
        ),
        "Residuals": chain([_misfit_table(entries)], data_figures.residual_plots(entries)),
        "Predictions": chain(
            covariance_figures.prediction_plots(entries), _integral_tables(entries)
        ),
        "Other evaluations": _libraries(entries),
        "Correlations": covariance_figures.correlation_plots(entries),
        "Uncertainty budget": parameter_figures.budget_plots(entries),
        "Convergence": chain([_diagnostics(entries)], parameter_figures.convergence_plots(entries)),
        "Deck": _decks(entries),
    }


def _new_stem(name: str, taken: set[str]) -> str:
    """A file name that is safe on any system, whatever a user called an experiment."""
    stem = base = re.sub(r"[^a-z0-9_]+", "-", name.lower())[:80].strip("-")
    count = 1
    while stem in taken:
        count += 1
        stem = f"{base}-{count}"
    taken.add(stem)
    return stem


def _figure(plot: Plot, stem: str) -> str:
    source = b64encode(style.encode(plot.figure, "svg", for_page=True)).decode()
    width, caption = round(plot.figure.get_figwidth() * _PIXELS_PER_INCH), escape(plot.caption)
    return (
        f'<figure id="{stem}"><img width="{width}" alt="{escape(plot.name)}" '
        f'src="data:image/svg+xml;base64,{source}"><figcaption>{caption}</figcaption></figure>'
    )


def _mark_unconverged(plot: Plot, entries: Sequence[ReportedResult]) -> None:
    """A saved figure travels without the page's warning."""
    if not all(entry.result.converged for entry in entries):
        look = {"ha": "center", "va": "center", "size": 24, "color": "#B3261E", "alpha": 0.3}
        plot.figure.text(0.5, 0.5, "NOT CONVERGED", look, in_layout=False)


def _box(kind: str, heading: str, lines: Iterable[str]) -> str:
    items = "".join(f"<li>{escape(line)}</li>" for line in lines)
    return f'<div class="{kind}"><p><strong>{escape(heading)}</strong></p><ul>{items}</ul></div>'


def _faults(entries: Sequence[ReportedResult]) -> Iterator[str]:
    for label, result, *_ in entries:
        if not result.converged:
            yield _box("fault", f"NOT CONVERGED: do not use the numbers of {label}.", result.faults)


def _introduction(entries: Sequence[ReportedResult]) -> Iterator[str]:
    for entry in entries:
        result = entry.result
        sentences = [
            f"{result.title}." if result.title not in ("", entries[0].result.title) else "",
            f"{METHODS.get(result.method, result.method)}, by bmcfit {result.bmcfit_version}.",
            TREATMENTS.get(result.treatment, "") if result.nuisance.names else "",
            entry.remark,
        ]
        words = escape(" ".join(filter(None, sentences)))
        yield f"<p><strong>{escape(entry.label)}</strong>: {words}</p>"
        if warnings := result.other_warnings:
            yield _box("warning", f"Warnings for {entry.label}", warnings)


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [
        f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in row)}</tr>"
        for tag, row in [("th", header), *(("td", row) for row in rows)]
    ]
    return f'<div class="table"><table>{"".join(lines)}</table></div>'


def _level_table(entry: ReportedResult, count: int) -> str:
    (first, *header), rows = level_table(entry.result)
    table = _table([entry.label if count > 1 else first, *header], rows)
    if len(rows) > _MOST_OPEN_LEVELS:
        table = f"<details><summary>All {len(rows):,} levels</summary>{table}</details>"
    return f"{table}<p>{escape(LEVEL_TABLE_NOTE)}</p>"


def _integral_tables(entries: Sequence[ReportedResult]) -> Iterator[str]:
    for entry in entries:
        if found := entry.result.integral_quantities:
            rows = []
            for label, mean, std in zip(
                text.integral_labels(found), found.mean, found.std, strict=True
            ):
                show = text.formatter(mean, std)
                rows.append([label, f"{show(mean)} ± {show(std)}", text.percent(std, mean)])
            yield _table([entry.label if len(entries) > 1 else "", "barn", "relative"], rows)
        if notes := text.prediction_notes(entry.result):
            label = f"{entry.label}: " if len(entries) > 1 else ""
            yield f"<p>{escape(label + ' '.join(notes))}</p>"


def _parameter_table(entry: ReportedResult, count: int) -> str:
    prior, posterior = entry.result.prior, entry.result.posterior
    labels, rows = [*parameter_labels([entry]).values()], []
    for i in other_rows(entry.result):
        mean, std = posterior.mean[i], posterior.std[i]
        show = text.formatter(mean, std)
        both = [f"{show(each.mean[i])} ± {show(each.std[i])}" for each in (prior, posterior)]
        interval = " to ".join(map(show, posterior.quantiles[i, ::4]))
        rows.append([labels[i], *both, text.percent(std, mean), interval])
    if entry.result.treatment == "fit":
        rows += _fitted_nuisance(entry.result.nuisance)
    first = entry.label if count > 1 else "parameter"
    return _table([first, "prior", "posterior", "relative", "95% interval"], rows) if rows else ""


def _fitted_nuisance(nuisance: Nuisance) -> Iterator[list[str]]:
    """A result holds no quantiles of these."""
    for i, label in enumerate(text.with_units(nuisance.names, nuisance.units)):
        mean, std = nuisance.mean[i], nuisance.std[i]
        show = text.formatter(mean, std)
        prior = f"{show(nuisance.prior_mean[i])} ± {show(nuisance.prior_std[i])}"
        relative = text.percent(std, mean) if nuisance.prior_mean[i] else ""
        yield [label, prior, f"{show(mean)} ± {show(std)}", relative, ""]


def _disagreement_tables(entries: Sequence[ReportedResult]) -> Iterator[str]:
    for label, result, *_ in entries:
        tables = [_table(*table) for table in unstated_tables(result)]
        if columns := _agreement_columns(result):
            rows = zip(result.experiments, *columns.values(), strict=True)
            tables.insert(0, _table(["experiment", *columns], rows))
        if tables and len(entries) > 1:
            yield f"<h3>{escape(label)}</h3>"
        yield from tables


def _agreement_columns(result: Result) -> dict[str, list[str]]:
    columns: dict[str, list[str]] = {}
    if found := result.validation:
        offsets = map(text.offset, found.offset, found.offset_std)
        columns["offset from the rest"] = [" ± ".join(filter(None, pair)) for pair in offsets]
        columns["level"] = [f"{level:+z.1f}" for level in found.level]
        columns["p of the set"] = [f"{p:.2g}" for p in found.p_value]
    if (budget := result.budget) and result.experiments:
        columns["weight"] = [f"{weight:z.2f}" for weight in budget.weight]
        if budget.without is not None:
            largest = abs(budget.without).argmax(axis=0)
            shifts = (budget.without[row, column] for column, row in enumerate(largest))
            columns["largest shift without it"] = [f"{shift:+z.2f} std" for shift in shifts]
            columns["of"] = [budget.quantities[row] for row in largest]
    return columns


def _libraries(entries: Sequence[ReportedResult]) -> Iterator[Plot | str]:
    comparisons = [(entry, each) for entry in entries for each in entry.comparisons]
    tapes = {(name, path): None for _, each in comparisons for name, path in each.tapes.items()}
    if not tapes:
        return
    files = "; ".join(f"{name} is {text.printable(path)}" for name, path in tapes)
    yield (
        "<p>The tables give each library's group cross section over the fit's, with the library's "
        "own standard deviation from MF33 and MF32. That leaves out the fit's, and the two are not "
        f"independent where they rest on the same data. {escape(files)}.</p>"
    )
    names = list(dict.fromkeys(name for name, _ in tapes))
    for entry, comparison in comparisons:
        yield f"<h3>{escape(naming(comparison.title, entry, entries))}</h3>"
        plot = library_figures.library_plot(comparison, names)
        yield plot._replace(name=naming(plot.name, entry, entries, "-"))
        yield f'<div class="ratios">{_table(*comparison.cells())}</div>'
        notes = [f"These groups have {comparison.weight} weight.", *comparison.gaps()]
        yield f"<ul>{''.join(f'<li>{escape(note)}</li>' for note in notes)}</ul>"


def _evidence(result: Result) -> str:
    if "log_evidence" not in result.diagnostics:
        return ""
    value, error = (result.diagnostics[key] for key in ("log_evidence", "log_evidence_error"))
    return f"{value:.2f} ± {error:.2f}" if error else f"{value:.2f}"


def _misfit_table(entries: Sequence[ReportedResult]) -> str:
    experiments = {n: e for entry in entries for n, e in entry.result.experiments.items()}
    rows = [[name, each.observable] for name, each in experiments.items()]
    rows.append(["all, with nothing marginalised", ""])
    for result in (entry.result for entry in entries):
        found = (result.experiments.get(name) for name in experiments)
        cells = [f"{each.chi2:z.1f} / {len(each.measured):,}" if each else "" for each in found]
        misfit = result.misfit
        cells.append(f"{misfit.chi2:.1f} / {misfit.points:,} (p = {misfit.p_value:.2g})")
        rows = [[*row, cell] for row, cell in zip(rows, cells, strict=True)]
    if any(evidence := [_evidence(entry.result) for entry in entries]):
        rows.append(["log evidence", "", *evidence])
    columns = [naming("χ² / points", entry, entries) for entry in entries]
    return _table(["experiment", "observable", *columns], rows)


def _diagnostics(entries: Sequence[ReportedResult]) -> str:
    def cell(value: float | str) -> str:
        if isinstance(value, str):
            return value
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"

    results = [entry.result for entry in entries]
    rows = [["converged", *("yes" if result.converged else "NO" for result in results)]]
    keys = (key for r in results for key in r.diagnostics if not key.startswith("log_evidence"))
    for key in dict.fromkeys(keys):
        rows.append([key.replace("_", " "), *(cell(r.diagnostics.get(key, "")) for r in results)])
    return _table(["", *(entry.label for entry in entries)], rows)


def _decks(entries: Sequence[ReportedResult]) -> Iterator[str]:
    for label, result, *_ in entries:
        for what, content in (("deck", result.deck), ("summary", summarise(result))):
            is_open = what == "deck" and len(entries) == 1 and not levels_of(result)
            opened = " open" if is_open else ""
            summary = f"<summary>The {what} of {escape(label)}</summary>"
            yield f"<details{opened}>{summary}<pre>{escape(content)}</pre></details>"
