"""Reading the covariance of resolved resonance parameters from MF32, in any of its layouts."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from bmcfit.arrays import Array, IntArray
from bmcfit.errors import InputError
from bmcfit.formats.endf.level_lists import (
    R_MATRIX_LIMITED,
    RESOLVED,
    RangeParameters,
    level_lists,
    level_spins,
    level_table,
)
from bmcfit.formats.endf.ranges import Range, read_ranges
from bmcfit.formats.endf.tape import Material, Section

LEVEL_BY_LEVEL, GENERAL, COMPACT = range(3)
"""The values of LCOMP."""
_WITHIN_A_LEVEL = {"DE2": (0, 0), "DN2": (1, 1), "DNDG": (1, 2), "DG2": (2, 2)}
_WITHIN_A_LEVEL |= {"DNDF": (1, 3), "DGDF": (2, 3), "DF2": (3, 3)}
_ABSENT = -1
"""The index of a width that MF2 does not compute with, such as a competitive one."""


class SparseCovariance(NamedTuple):
    """The entries of a symmetric matrix that are not zero, each pair of indices once."""

    rows: IntArray
    columns: IntArray
    values: Array

    @classmethod
    def of(cls, rows: IntArray, columns: IntArray, values: Array) -> "SparseCovariance":
        """Entries that repeat are added up."""
        first, second = np.minimum(rows, columns), np.maximum(rows, columns)
        kept, size = (values != 0) & (first != _ABSENT), second.max(initial=0) + 1
        pairs, owners = np.unique(first[kept] * size + second[kept], return_inverse=True)
        sums = np.bincount(owners, values[kept], len(pairs)).astype(float)
        return cls(pairs // size, pairs % size, sums)

    @classmethod
    def of_block(cls, indices: IntArray, matrix: Array) -> "SparseCovariance":
        rows, columns = np.triu_indices(len(indices))
        return cls.of(indices[rows], indices[columns], matrix[rows, columns])

    @classmethod
    def total(cls, parts: Sequence["SparseCovariance"]) -> "SparseCovariance":
        nothing = cls(np.empty(0, np.intp), np.empty(0, np.intp), np.empty(0))
        return cls.of(*(np.concatenate(each) for each in zip(nothing, *parts, strict=True)))

    def variances(self, size: int) -> Array:
        own = self.rows == self.columns
        return np.bincount(self.rows[own], self.values[own], size).astype(float)

    def dense(self, indices: IntArray) -> Array:
        """Between these indices, in their order."""
        place = np.full(max(self.columns.max(initial=0), indices.max(initial=0)) + 1, _ABSENT)
        place[indices] = np.arange(len(indices))
        rows, columns = place[self.rows], place[self.columns]
        kept, matrix = (rows != _ABSENT) & (columns != _ABSENT), np.zeros((len(indices),) * 2)
        matrix[rows[kept], columns[kept]] = matrix[columns[kept], rows[kept]] = self.values[kept]
        return matrix

    def without(self, indices: IntArray) -> "SparseCovariance":
        kept = ~(np.isin(self.rows, indices) | np.isin(self.columns, indices))
        return SparseCovariance(self.rows[kept], self.columns[kept], self.values[kept])


class RangeCovariance(NamedTuple):
    """What MF32 says of one range of MF2."""

    matrix: SparseCovariance = SparseCovariance.total([])
    """In eV², by the indices of `RangeParameters`."""
    radius_uncertainties: tuple[float, ...] = ()
    """The list DAP, in ENDF's unit of length."""


def covariance_range(material: Material, resolved: Section) -> Range | None:
    """The range of MF32 that belongs to this one of MF2."""
    low, high = float(resolved["EL"]), float(resolved["EH"])
    found = [
        each
        for each in read_ranges(material, 32)
        if each.fields["LRU"] == RESOLVED
        and low < (float(each.fields["EL"]) + float(each.fields["EH"])) / 2 < high
    ]
    if len(found) > 1:
        cause = f"MF32 has several ranges within MF2's from {low:g} to {high:g} eV"
        raise material.error(cause, found[1].line_number)
    return found[0] if found else None


def read_range_covariance(material: Material, parameters: RangeParameters) -> RangeCovariance:
    """It is empty if MF32, which must be parsed, lacks the range."""
    source = covariance_range(material, parameters.fields)
    if source is None:
        return RangeCovariance()
    fields = source.fields
    try:
        _check(fields, parameters.fields["LRF"])
        reader = {LEVEL_BY_LEVEL: _level_by_level, GENERAL: _general, COMPACT: _compact}
        matrix = SparseCovariance.total([*reader[fields["LCOMP"]](fields, parameters)])
        if (is_negative := matrix.variances(len(parameters.values)) < 0).any():
            energy = parameters.values[parameters.starts[parameters.owners[is_negative.argmax()]]]
            raise InputError(f"a negative variance for the level at {energy:.9g} eV")
    except InputError as error:
        cause = f"the resolved range of MF32 has {error.cause}"
        raise material.error(cause, source.line_number) from None
    radii = np.array(fields["DAP"] if fields["ISR"] else (), dtype=float).ravel()
    return RangeCovariance(matrix, tuple(radii.tolist()) if radii.any() else ())


def _check(fields: Section, lrf: int) -> None:
    unread = {
        "a covariance of a radius that depends on energy (NRO=1)": fields["NRO"],
        "long-range components (NLRS>0)": fields.get("NLRS"),
        "reduced amplitudes in place of widths (IFG=1)": fields.get("IFG"),
        f"the layout LCOMP={fields.get('LCOMP')}": fields.get("LCOMP") not in range(3),
    }
    for cause, is_present in unread.items():
        if is_present:
            raise InputError(f"{cause}, which bmcfit does not read")
    if fields["LRF"] != lrf and max(fields["LRF"], lrf) > 3:
        raise InputError(f"LRF={fields['LRF']}, where MF2 has {lrf}")


def _indices(parameters: RangeParameters, lrf: int, lists: Sequence[Section]) -> list[IntArray]:
    """(L, parameters) for each of these lists of MF32."""
    found = []
    for listed in lists:
        table = level_table(lrf, listed)
        levels, rows = parameters.find(table, level_spins(listed))[:, None], np.arange(len(table))
        found.append(
            np.where(rows < parameters.sizes[levels], parameters.starts[levels] + rows, -1)
        )
    return found


def _first(indices: IntArray, count: int) -> IntArray:
    """In one row, those of each level's first `count` parameters."""
    lacking = max(count - indices.shape[1], 0)
    return np.pad(indices, [(0, 0), (0, lacking)], constant_values=_ABSENT)[:, :count].ravel()


def _level_by_level(fields: Section, parameters: RangeParameters) -> Iterator[SparseCovariance]:
    lists = [each for each in level_lists(fields) if each["NRS"]]
    for listed, indices in zip(lists, _indices(parameters, fields["LRF"], lists), strict=True):
        for key, (row, column) in _WITHIN_A_LEVEL.items():
            values = np.array(listed[key], dtype=float)
            yield SparseCovariance.of(indices[:, row], indices[:, column], values)


def _general(fields: Section, parameters: RangeParameters) -> Iterator[SparseCovariance]:
    for block in fields.get("sr_subsec", ()):
        if fields["LRF"] == R_MATRIX_LIMITED:
            own = _indices(parameters, R_MATRIX_LIMITED, block.get("j_group", ()))
            indices = np.concatenate([np.empty(0, np.intp), *(each.ravel() for each in own)])
        else:
            indices = _first(_indices(parameters, fields["LRF"], [block])[0], block["MPAR"])
        values = np.array([float(value) for row in block.get("V", ()) for value in row])
        rows, columns = np.triu_indices(len(indices))
        if len(values) != len(rows):
            raise InputError("a matrix whose size is not that of its list of levels")
        yield SparseCovariance.of(indices[rows], indices[columns], values)


def _compact(fields: Section, parameters: RangeParameters) -> Iterator[SparseCovariance]:
    lrf, size = fields["LRF"], fields["NNN"]
    lists = level_lists(fields) if lrf == R_MATRIX_LIMITED else [fields]
    own = _indices(parameters, lrf, lists)
    indices = np.concatenate([each.ravel() for each in own])
    stds = np.abs(np.concatenate([level_table(lrf, each, "D").T.ravel() for each in lists]))
    yield SparseCovariance.of(indices, indices, stds**2)
    if not fields["NM"]:
        return
    if lrf != R_MATRIX_LIMITED and len(own[0]) and size % len(own[0]) == 0:
        # The matrix has a row for each level's first few parameters, as ERRORR reads it.
        first = _first(np.arange(len(indices)).reshape(own[0].shape), size // len(own[0]))
        if not np.delete(stds, first[first != _ABSENT]).any():
            indices, stds = np.append(indices, _ABSENT)[first], np.append(stds, 0.0)[first]
    if size != len(indices):
        indices, stds = indices[stds > 0], stds[stds > 0]
    if size != len(indices):
        raise InputError(f"a matrix of NNN = {size} rows, which does not fit its parameters")
    digits = np.array(fields["KIJ"], dtype=float)
    rows = np.broadcast_to(np.array(fields["II"])[:, None] - 1, digits.shape)
    columns = np.array(fields["JJ"])[:, None] - 1 + np.arange(digits.shape[1])
    given = (digits != 0) & (columns < rows)
    rows, columns = rows[given], columns[given]
    if ((rows >= size) | (columns < 0)).any():
        raise InputError(f"a correlation outside its matrix of NNN = {size} rows")
    values = unpacked(digits[given], fields["NDIGIT"]) * stds[rows] * stds[columns]
    yield SparseCovariance.of(indices[rows], indices[columns], values)


def unpacked(digits: Array, count: int) -> Array:
    """The correlations that a compact matrix means by whole numbers of so many digits."""
    return np.asarray((digits + np.sign(digits) / 2) / 10.0**count)
