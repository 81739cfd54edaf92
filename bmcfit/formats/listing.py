"""A file of measurements, described or rewritten as a clean table."""

from collections.abc import Iterator, Sequence

import numpy as np

from bmcfit.arrays import Array
from bmcfit.errors import InputError
from bmcfit.formats.dataset import Dataset
from bmcfit.formats.exfor.covariance import coded_matrices
from bmcfit.formats.exfor.entry import Subentry
from bmcfit.formats.exfor.sets import ExforSet, as_range, data_sets
from bmcfit.formats.tables.columns import EXTRAS

_STATUSES = {
    "superseded by": ("SPSDD", "OUTDT"),
    "derived from": ("DEP",),
    "correlated with": ("COREL",),
}
_VARIABLES = ("THICKNESS", "TEMP", "E-LVL", "E-EXC", "Q-VAL", "FLAG")
_EXTRAS = {"THICKNESS": "thickness", "TEMP": "temperature"}
_HEADINGS = {
    name: f"{name}_{unit}"
    for name, unit in {**EXTRAS, "temperature": "K", "channel_width": "us"}.items()
    if unit
}


def list_sets(subentries: Sequence[Subentry]) -> Iterator[str]:
    """Some lines on each data set. One that cannot be read is listed with the reason."""
    citation = ""
    for subentry in subentries:
        try:
            for data in data_sets(subentry):
                if data.citation != citation:
                    yield (citation := data.citation)
                yield from ("", f"{data.label}  {data.reaction}")
                yield from (f"  {line}" for line in _describe(data))
        except InputError as error:
            yield f"  {subentry.number} cannot be read: {error}"


def _describe(data: ExforSet) -> Iterator[str]:
    if data.quantity is None:
        yield "not a quantity that bmcfit calculates"
        return
    try:
        yield f"{data.quantity}: {extent(data.dataset)}"
    except InputError as error:
        yield f"{data.quantity}: cannot be fitted: {error.cause} (line {data.position.line})"
        return
    yield from _remarks(data)
    yield from uncertainty_lines(data.dataset)


def _remarks(data: ExforSet) -> Iterator[str]:
    for words, codes in _STATUSES.items():
        if links := data.links(*codes):
            yield f"{words} {', '.join(link or 'other data' for link in links)}"
    if data.limits:
        yield f"{data.limits} more rows give only a limit"
    for field in data.fields(*_VARIABLES):
        values = np.unique(data.column(field))
        listed = ", ".join(f"{value:g}" for value in values[:8] if not np.isnan(value))
        yield f"{field.heading} ({field.unit}): {listed}{', ...' if len(values) > 8 else ''}"
    if (widths := data.dataset.resolution) is not None and (known := widths > 0).any():
        ends = dict.fromkeys(f"{end / 1e3:.3g}" for end in np.sort(widths[known])[[0, -1]])
        blanks = "" if known.all() else f", {(~known).sum()} blank"
        yield f"energy resolution: {' to '.join(ends)} keV in full width{blanks}"
    for heading, words in data.miscellaneous.items():
        yield f"{heading} ({data.fields(heading)[0].unit}): {words or 'not described'}"
    columns = {column.name for column in data.dataset.uncertainties}
    for heading, figures in data.coded_figures.items():
        if heading not in columns:
            yield f"{heading} is {as_range(figures)} by ERR-ANALYS, and has no column"
    for matrix in coded_matrices(data):
        kind = "covariance" if matrix.name == "COV" else "correlation"
        yield f"coded {kind} matrix{f' of {matrix.heading}' if matrix.heading else ''}"


def extent(data: Dataset) -> str:
    """Such as "27 bins, 3.5 to 90 keV"."""
    count, noun = len(data.value), "bin" if (data.energy_high > data.energy_low).all() else "point"
    size = f"{count} {noun}s" if count > 1 else f"{count} {noun}"
    if np.isnan(data.energy_low).any():
        return f"{size}, not all with a laboratory energy"
    scale, unit = (1.0, "eV") if data.energy_high.max() < 1e3 else (1e3, "keV")
    ends = (f"{end / scale:g}" for end in (data.energy_low.min(), data.energy_high.max()))
    return f"{size}, {' to '.join(dict.fromkeys(ends))} {unit}"


def uncertainty_lines(data: Dataset) -> Iterator[str]:
    """Each uncertainty column: its name, its size relative to the values, and its kind."""
    if not data.uncertainties:
        yield "no uncertainties"
    for column in data.uncertainties:
        known = ~np.isnan(column.values + data.value) & (data.value != 0)
        sizes = np.abs(column.values[known] / data.value[known]) * 100
        extremes = (sizes.min(), sizes.max()) if len(sizes) else ()
        ends = [f"{end:.2g}" if end < 100 else f"{end:.0f}" for end in extremes]
        span = f"{' to '.join(dict.fromkeys(ends))}%" if ends else "empty"
        blanks = int(np.isnan(column.values).sum())
        kind = column.role.value + (f", {blanks} blank" if blanks else "")
        about = f': "{column.description}"' if column.description else ""
        yield f"{column.name:<11} {span:<16} {kind}{about}"


def set_as_table(data: ExforSet) -> Iterator[str]:
    comments = [f"EXFOR {data.label}; {data.citation}", data.reaction, *_remarks(data)]
    others = {
        f"{field.heading} ({field.unit})": data.column(field)
        for field in data.fields(*_VARIABLES, *data.miscellaneous)
        if _EXTRAS.get(field.heading) not in data.dataset.extras
    }
    return as_table(data.dataset, comments, others)


def as_table(data: Dataset, comments: Sequence[str], others: dict[str, Array]) -> Iterator[str]:
    """Lines of CSV in eV and barn, under headings that a deck understands."""
    yield from (f"# {line}" for line in (*comments, *uncertainty_lines(data)))
    if (data.energy_high > data.energy_low).any():
        columns = {"energy_low_eV": data.energy_low, "energy_high_eV": data.energy_high}
    else:
        columns = {"energy_eV": data.energy_low}
    columns["cross_section_b" if data.unit else "value"] = data.value
    for each in data.uncertainties:
        columns[f"{each.name}_b" if data.unit else each.name] = each.values
    for name, values in data.extras.items():
        columns[_HEADINGS.get(name, name)] = values
    columns |= others
    yield ",".join(columns)
    row_format = ",".join(["%.12g"] * len(columns))
    for row in zip(*(column.tolist() for column in columns.values()), strict=True):
        yield (row_format % row).replace("nan", "")
