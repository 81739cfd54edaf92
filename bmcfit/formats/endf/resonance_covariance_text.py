"""Writing a resolved range of MF32, so that a fit's covariance stays positive definite.

The general layout (LCOMP=1) has six or seven digits, and a block for each set of levels that are
correlated. A block that is too large for ERRORR calls for the compact layout (LCOMP=2). So does
LRF=7, on whose general layout ERRORR and CHECKR disagree.
"""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from bmcfit.arrays import Array, IntArray
from bmcfit.formats.endf.level_lists import (
    R_MATRIX_LIMITED,
    REICH_MOORE,
    RangeParameters,
)
from bmcfit.formats.endf.matrix_text import as_fields, as_lines, head_record, precise_field
from bmcfit.formats.endf.ranges import RESONANCES, Range
from bmcfit.formats.endf.records import TEXT_WIDTH
from bmcfit.formats.endf.resonance_covariance import (
    COMPACT,
    GENERAL,
    RangeCovariance,
    SparseCovariance,
    unpacked,
)
from bmcfit.formats.endf.writing import rounded

LARGEST_BLOCK = 980
"""Parameters. ERRORR holds 500,000 numbers of a block of the general layout."""
_DIGITS, _PER_LINE = 5, 9
"""Of a compact correlation. NJOY 2016 reads those of six digits from the wrong columns."""
_LEAST_EIGENVALUE = 1e-9
"""Of the correlations as written: far above the rounding of whoever factorises them."""
_FIRST_MARGIN = 1e-6
_PAIR_KEYS = ("MA", "MB", "ZA", "ZB", "IA", "IB", "Q", "PNT", "SHF", "MT", "PA", "PB")
_CHANNEL_KEYS = ("PPI", "L", "SCH", "BND", "APE", "APT")


def write_range_covariance(
    mat: int, parameters: RangeParameters, kept: RangeCovariance, indices: IntArray, fitted: Array
) -> tuple[Range, Array]:
    """Of the parameters with these `indices`, and of the others as in `kept`, which lacks those.

    With the range comes the `fitted` covariance in its digits.
    """
    fields, exact = parameters.fields, SparseCovariance.of_block(indices, fitted)
    blocks = _blocks(parameters, SparseCovariance.total([kept.matrix, exact]))
    count = _parameters_per_level(parameters, np.append(kept.matrix.columns, indices))
    largest = max((len(parameters.of_levels(each, count)) for each in blocks), default=0)
    layout = GENERAL if count and largest <= LARGEST_BLOCK else COMPACT
    fitted = _definite(fitted, rounded if layout == GENERAL else _as_compact)
    matrix = SparseCovariance.total([kept.matrix, SparseCovariance.of_block(indices, fitted)])

    head = {key: fields[key] for key in ("EL", "EH", "LRU", "LRF", "NRO", "NAPS")}
    radii = _radius_records(parameters, kept.radius_uncertainties)
    spin, radius = (float(fields.get(key, 0.0)) for key in ("SPI", "AP"))
    lists = len(parameters.lists) if fields["LRF"] == R_MATRIX_LIMITED else 0
    low, high, *flags = head.values()
    records = [
        head_record(*flags, first=low, second=high),
        head_record(0, layout, lists, int(bool(radii)), first=spin, second=radius),
        *radii,
        *(_general if layout == GENERAL else _compact)(parameters, matrix, blocks, count),
    ]
    lines = [f"{line}{mat:4}32{RESONANCES}" for record in records for line in as_lines(record)]
    return Range(head, lines), fitted


def _definite(covariance: Array, as_written: Callable[[Array], Array]) -> Array:
    """In the file's digits, with the variances raised just enough to be positive definite."""
    covariance = (covariance + covariance.T) / 2
    variances, margin = np.diag(covariance), 0.0
    while True:
        written = as_written(covariance + margin * np.diag(variances))
        eigenvalues = np.linalg.eigvalsh(written / np.sqrt(np.outer(variances, variances)))
        if (eigenvalues > _LEAST_EIGENVALUE).all():
            return written
        margin = max(2 * margin, _FIRST_MARGIN)


def _packed(correlations: Array) -> Array:
    return np.asarray(np.trunc(correlations * 10**_DIGITS).clip(1 - 10**_DIGITS, 10**_DIGITS - 1))


def _as_compact(covariance: Array) -> Array:
    stds = rounded(np.sqrt(np.diag(covariance)))
    correlation = unpacked(_packed(covariance / np.outer(stds, stds)), _DIGITS)
    np.fill_diagonal(correlation, 1)
    return np.asarray(correlation * np.outer(stds, stds))


def _blocks(parameters: RangeParameters, matrix: SparseCovariance) -> list[IntArray]:
    """The sets of levels that are correlated. In LRF=7, ERRORR needs all levels in one."""
    labels = np.arange(len(parameters.starts))
    if parameters.fields["LRF"] == R_MATRIX_LIMITED:
        return [labels]
    first, second = parameters.owners[matrix.rows], parameters.owners[matrix.columns]
    while (labels[first] != labels[second]).any():
        np.minimum.at(labels, labels[first], labels[second])
        np.minimum.at(labels, labels[second], labels[first])
        while (labels != labels[labels]).any():
            labels = labels[labels]
    return [np.flatnonzero(labels == label) for label in np.unique(labels[first])]


def _parameters_per_level(parameters: RangeParameters, uncertain: IntArray) -> int | None:
    """MPAR, which leaves out fission widths that have no variance. LRF=7 has none."""
    if parameters.fields["LRF"] == R_MATRIX_LIMITED:
        return None
    return int((uncertain - parameters.starts[parameters.owners[uncertain]]).max(initial=2)) + 1


def _fields(values: Iterable[float]) -> str:
    """Up to a whole line, with zeros."""
    text = "".join(map(precise_field, values))
    return text + precise_field(0) * (-len(text) % TEXT_WIDTH // len(precise_field(0)))


def _radius_records(parameters: RangeParameters, uncertainties: tuple[float, ...]) -> list[str]:
    lrf, count = parameters.fields["LRF"], len(uncertainties)
    if not count:
        return []
    if lrf < REICH_MOORE:
        return [head_record(0, 0, 0, 0, second=uncertainties[0])]
    lines = -(-count // 6) if lrf == R_MATRIX_LIMITED else 1
    return [head_record(0, 0, count, lines) + "".join(map(precise_field, uncertainties))]


def _level_line(parameters: RangeParameters, level: int, totals: Array) -> str:
    """As MF2 has it."""
    energy, *widths = parameters.values[parameters.of_levels([level])]
    if parameters.fields["LRF"] == R_MATRIX_LIMITED:
        return _fields([energy, *widths])
    return _fields([energy, parameters.spins[level], *totals[level : level + 1], *widths])


def _totals(parameters: RangeParameters) -> Array:
    """Each level's GT, which only Breit and Wigner's lists have."""
    return np.array([float(total) for each in parameters.lists for total in each.get("GT", ())])


def _general(
    parameters: RangeParameters, matrix: SparseCovariance, blocks: list[IntArray], count: int | None
) -> Iterator[str]:
    totals = _totals(parameters)
    yield head_record(0, 0, len(blocks), 0, first=float(parameters.lists[0]["AWRI"]))
    for levels in blocks:
        indices = parameters.of_levels(levels, count)
        triangle = matrix.dense(indices)[np.triu_indices(len(indices))]
        size = len(indices) // len(levels)
        yield head_record(size, 0, 6 * len(levels) + len(triangle), len(levels))
        yield "".join(_level_line(parameters, level, totals) for level in levels)
        yield as_fields(triangle)


def _by_list(parameters: RangeParameters, texts: list[str]) -> Iterator[str]:
    """The text of each list, from that of every level."""
    start = 0
    for table in parameters.tables:
        yield "".join(texts[start : start + table.shape[1]])
        start += table.shape[1]


def _compact(
    parameters: RangeParameters, matrix: SparseCovariance, blocks: list[IntArray], count: int | None
) -> Iterator[str]:
    fields, levels, totals = parameters.fields, np.sort(np.concatenate(blocks)), _totals(parameters)
    stds, texts = np.sqrt(matrix.variances(len(parameters.values))), []
    blanks = [0.0] * (0 if count is None else 1 + bool(totals.size))
    for level in levels:
        energy, *widths = stds[parameters.of_levels([level])]
        texts.append(_level_line(parameters, level, totals) + _fields([energy, *blanks, *widths]))
    if count is not None:
        yield head_record(
            0, 0, 12 * len(levels), len(levels), first=float(parameters.lists[0]["AWRI"])
        )
        yield "".join(texts)
    else:
        pairs, lists = fields["NPP"], parameters.lists
        yield head_record(pairs, len(lists), 12 * pairs, 2 * pairs)
        yield _fields(fields[key][pair] for pair in range(pairs) for key in _PAIR_KEYS)
        for listed, text in zip(lists, _by_list(parameters, texts), strict=True):
            channels, size = listed["NCH"], len(text) // (2 * TEXT_WIDTH)
            yield head_record(0, 0, 6 * channels, channels, first=listed["AJ"], second=listed["PJ"])
            yield _fields(listed[key][each] for each in range(channels) for key in _CHANNEL_KEYS)
            yield head_record(0, listed["NRS"], 12 * size, size) + text
    indices = parameters.of_levels(levels, count)
    lines = list(_correlation_lines(matrix, stds, indices))
    yield head_record(_DIGITS, len(indices), len(lines), 0)
    yield from lines


def _correlation_lines(matrix: SparseCovariance, stds: Array, indices: IntArray) -> Iterator[str]:
    """INTG records, for a matrix over these ascending indices."""
    rows, columns, values = matrix
    scale = stds[rows] * stds[columns]
    digits = _packed(values / np.where((rows != columns) & (scale > 0), scale, np.inf)).astype(int)
    given = np.flatnonzero(digits)
    # A record lies below the diagonal, so its row is the larger index.
    lower, upper = indices.searchsorted(columns[given]), indices.searchsorted(rows[given])
    piece, offset = np.divmod(upper, _PER_LINE)
    keys, owners = np.unique(lower * len(indices) + piece, return_inverse=True)
    table = np.zeros((len(keys), _PER_LINE), int)
    table[owners, offset] = digits[given]
    for key, line in zip(keys.tolist(), table.tolist(), strict=True):
        row, start = divmod(key, len(indices))
        numbers = "".join(f"{each or '':{_DIGITS + 1}}" for each in line)
        yield f"{row + 1:5}{start * _PER_LINE + 1:5} {numbers}"
