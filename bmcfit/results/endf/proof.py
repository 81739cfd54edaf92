"""Reading an export back, as a processing code would, before it is written."""

from collections.abc import Callable, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from bmcfit.arrays import Array
from bmcfit.errors import InputError
from bmcfit.formats.endf.covariances import FactorRows, Span, variances
from bmcfit.formats.endf.curves import TOTAL, read_curves, with_sums
from bmcfit.formats.endf.matrices import between_materials
from bmcfit.formats.endf.ranges import read_ranges
from bmcfit.formats.endf.tape import Material, read_materials
from bmcfit.formats.endf.unresolved import read_unresolved

CROSS_SECTION_ERROR = 1e-3
"""Relative: the tolerance to which libraries are commonly processed."""
_NEGLIGIBLE_SHARE = 1e-5
"""Of the total. A cross section may be off by this much, however small it is."""
_VARIANCE_ERROR = 1e-2
"""Relative. It leaves room for what keeps a matrix positive semi-definite in 11 columns."""
_CORRELATION_ERROR = 1e-5
"""Of a covariance between materials, which is written with six digits or seven."""


class Tables(NamedTuple):
    """Values by MT, each at the same energies."""

    energies: Array
    values: dict[int, Array]


def prove(
    tape: bytes,
    span: Span,
    cross_sections: Tables,
    replaced: Sequence[int],
    factors: Sequence[FactorRows] = (),
) -> None:
    """Refuse a tape unless it gives these cross sections and covariances.

    The first of the `factors` is the tape's own. Any other `replaced` reaction has no variance.
    """
    own = factors[0] if factors else None
    energies = own.middles if own else cross_sections.energies
    squares = _squares(own) if own else {}
    relative_variances = Tables(energies, dict.fromkeys(replaced, 0 * energies) | squares)
    read_back(
        tape,
        lambda material: (
            _in_resonances(material, span)
            or _in_cross_sections(material, cross_sections)
            or _in_variances(material, relative_variances)
            or (own and _between_materials(material, own, factors[1:]))
        ),
    )


def read_back(tape: bytes, find_fault: Callable[[Material], str | None]) -> None:
    """Refuse a tape that cannot be parsed, or in which a fault is found."""
    try:
        (material,) = read_materials(tape, "the new tape")
        fault = find_fault(material.parsed(2, 3, 32, 33, own=True))
    except InputError as error:
        fault = str(error)
    if fault:
        raise InputError(f"nothing was written, since the tape would not hold this fit: {fault}")


def fault_in_factors(material: Material, span: Span, factors: Sequence[FactorRows]) -> str | None:
    """Of MF33: its variances in the span, and covariances with all `factors` but the first."""
    if not factors:
        return None
    own, *others = factors
    inside = span.outside(own.bounds) == 0
    squares = {mt: values[inside] for mt, values in _squares(own).items()}
    fault = _in_variances(material, Tables(own.middles[inside], squares))
    return fault or _between_materials(material, own, others)


def _squares(factor: FactorRows) -> dict[int, Array]:
    return {mt: np.square(rows).sum(axis=1) for mt, rows in factor.rows.items()}


def _in_resonances(material: Material, span: Span) -> str | None:
    """Nothing in MF2 may add to the cross sections in the span."""
    unresolved = read_unresolved(material)
    if [(each.low, each.high, each.only_self_shielding) for each in unresolved] != [(*span, True)]:
        return "its unresolved range is not the fitted one, with LSSF=1"
    for each in read_ranges(material, 2):
        if not each.unresolved and float(each.fields["EH"]) > span.low:
            return (
                f"the template's resolved range ends at {float(each.fields['EH']):g} eV, inside "
                "the unresolved one, so its resonances would be added to the fit"
            )
    return None


def _in_cross_sections(material: Material, fitted: Tables) -> str | None:
    """Both as they are tabulated, and as they are summed from the partial reactions."""
    tabulated = {mt: curve(fitted.energies) for mt, curve in read_curves(material).items()}
    summed = with_sums(tabulated)
    for reaction, expected in fitted.values.items():
        allowed = CROSS_SECTION_ERROR * expected + _NEGLIGIBLE_SHARE * fitted.values[TOTAL]
        for how, found in (("adds up to", summed[reaction]), ("is", tabulated[reaction])):
            if (wrong := ~(np.abs(found - expected) <= allowed)).any():
                first = wrong.argmax()
                return (
                    f"at {fitted.energies[first] / 1e3:.7g} keV, MT{reaction} {how} "
                    f"{found[first]:.5g} b, and the fit has {expected[first]:.5g} b"
                )
    return None


def _in_variances(material: Material, fitted: Tables) -> str | None:
    for reaction, expected in fitted.values.items():
        found = sum(curve(fitted.energies) for curve in variances(material, reaction))
        if not np.allclose(found, expected, rtol=_VARIANCE_ERROR, atol=1e-30):
            return f"the variances of MT{reaction} in MF33 are not the fit's"
    return None


def _between_materials(
    material: Material, own: FactorRows, others: Sequence[FactorRows]
) -> str | None:
    for other in others:
        for (mt, rows), (mt1, columns) in product(own.rows.items(), other.rows.items()):
            found = between_materials(material, mt, own.middles, other.mat, mt1, other.middles)
            stds = np.outer(np.linalg.norm(rows, axis=1), np.linalg.norm(columns, axis=1))
            if not (np.abs(found - rows @ columns.T) <= _CORRELATION_ERROR * stds).all():
                return f"the covariances of MT{mt} with MAT {other.mat}'s MT{mt1} are not the fit's"
    return None
