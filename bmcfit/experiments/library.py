"""An evaluation's infinitely dilute cross sections and their covariance, as processing gives them.

Resolved resonances are not reconstructed: see `resolved_spans`. Reactions are MT numbers.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from bmcfit.arrays import Array, distinct, relative
from bmcfit.experiments.energy.curves import Curve
from bmcfit.experiments.energy.quadrature import averages
from bmcfit.formats.endf import matrices
from bmcfit.formats.endf.covariances import Span, lumps
from bmcfit.formats.endf.curves import (
    CAPTURE,
    ELASTIC,
    FIRST_CHANCE_FISSION,
    FISSION,
    SUMS,
    read_curves,
    with_sums,
)
from bmcfit.formats.endf.ranges import Range, read_ranges
from bmcfit.formats.endf.tape import Material
from bmcfit.formats.endf.unresolved import read_covariance, read_unresolved
from bmcfit.models.urr.endf_mapping import evaluated, single_level

_STEP = 0.005
"""In ln E. Straight lines over it follow 1/v to 3e-6."""
_INSIDE = 1e-9
"""Relative: so far from a step, a cross section is on one side of it."""
_NUDGE = 1e-4
"""Relative, of a resonance parameter, for a derivative."""
_RESONANT = (ELASTIC, CAPTURE, FISSION)
"""In the order of `single_level`."""


def span_of(source: Range) -> Span:
    return Span(float(source.fields["EL"]), float(source.fields["EH"]))


def resolved_spans(material: Material, span: Span) -> list[Span]:
    """The resolved ranges that reach into the span. There MF3 is only a background."""
    return [span_of(each) for each in _ranges(material, 2, span) if each.fields["LRU"] == 1]


def uncertain_ranges(material: Material, span: Span) -> list[Range]:
    """The unresolved ranges of MF32 that reach into the span."""
    return [each for each in _ranges(material, 32, span) if each.unresolved]


def _ranges(material: Material, file: int, span: Span) -> list[Range]:
    """The ranges that reach into the span, unless MF3 already holds all their resonances."""
    ranges = read_ranges(material, file) if material.header["LRP"] == 1 else []
    return [r for r in ranges if r.fields["EL"] < span.high and span.low < r.fields["EH"]]


def cross_sections(material: Material, reactions: Sequence[int], span: Span) -> dict[int, Curve]:
    """MF3, and in an unresolved range with LSSF=0 also the average of the resonances."""
    tables = read_curves(material)
    has_unresolved = any(each.unresolved for each in _ranges(material, 2, span))
    kinks = [table.grid for table in tables.values()]
    for each in read_unresolved(material) if has_unresolved else ():
        kinks += [np.array([each.low, each.high]), *(ladder.energies for ladder in each.ladders)]
    even = np.geomspace(*span, int(np.log(span.high / span.low) / _STEP) + 2)
    nodes = distinct([*kinks, even])
    nodes = nodes[(span.low <= nodes) & (nodes <= span.high)]
    inward = _INSIDE * np.diff(nodes) / _STEP
    energies = np.concatenate([nodes[:-1] + inward, nodes[1:] - inward])
    tabulated = {mt: table(energies) for mt, table in tables.items()}
    sums = with_sums(tabulated)
    # Processing codes add up a sum's parts. Its own table is larger if the tape lacks some.
    found = tabulated | {mt: np.maximum(row, tabulated.get(mt, row)) for mt, row in sums.items()}
    for mt, whole in evaluated(material, energies).items() if has_unresolved else ():
        found[mt] = found.get(mt, 0.0) + whole - sums.get(mt, 0.0)
    zero = np.zeros(len(energies))
    for lump, members in lumps(material).items():
        found[lump] = sum((found.get(mt, zero) for mt in members), zero)
    ends = {mt: found.get(mt, zero).reshape(2, -1) for mt in reactions}
    return {mt: Curve(nodes[:-1], nodes[1:], left, right) for mt, (left, right) in ends.items()}


def covariance_bounds(material: Material, reactions: Sequence[int], span: Span) -> Array:
    """Intervals of the span on which these reactions' relative covariances count as constant."""
    bounds = matrices.bounds_of(material, reactions, span)
    if uncertain := uncertain_ranges(material, span):
        ends = [end for each in uncertain for end in span_of(each)]
        bounds = distinct([bounds, matrices.even_bounds(span), np.clip(ends, *span)])
    return bounds


def relative_covariance(material: Material, reactions: Sequence[int], bounds: Array) -> Array:
    """That of MF33 plus what follows from MF32, over the intervals of each reaction in turn.

    A term that rests on another evaluation (NC with LTY > 0) is left out: callers must check.
    """
    span = Span(bounds[0], bounds[-1])
    parts = matrices.involved(material, reactions, span)
    means = {
        mt: averages(bounds[:-1], bounds[1:], kinks=curve.kinks).integrate(curve.at)
        for mt, curve in cross_sections(material, parts, span).items()
    }
    matrix = matrices.relative_covariance(material, reactions, bounds, means)
    for each in uncertain_ranges(material, span):
        covariance, places = read_covariance(material, each)
        slopes = np.array([*_slopes(material, each, places, bounds)])
        sums = np.array([[_holds(mt, part) for part in _RESONANT] for mt in reactions], float)
        absolute = np.einsum("ar,pri->aip", sums, slopes)
        factor = relative(absolute, np.array([means[mt] for mt in reactions])[..., None])
        factor = factor.reshape(len(matrix), -1)
        matrix += factor @ covariance @ factor.T
    return matrix


def is_resonant(reaction: int) -> bool:
    """Whether resonance parameters bear on it."""
    return any(_holds(reaction, part) for part in _RESONANT)


def _holds(reaction: int, part: int) -> bool:
    is_fission = (reaction, part) == (FIRST_CHANCE_FISSION, FISSION)
    return reaction == part or is_fission or part in SUMS.get(reaction, ())


def _slopes(
    material: Material, source: Range, places: Sequence[tuple[int, float, int]], bounds: Array
) -> Iterator[Array]:
    """∂σ/∂ln p in barn, (3, intervals), for each parameter p, given by l, J and kind."""
    middle = np.sqrt(bounds[:-1] * bounds[1:])
    inside = (float(source.fields["EL"]) < middle) & (middle < float(source.fields["EH"]))
    for wave, spin, kind in places:
        slopes = np.zeros((len(_RESONANT), len(middle)))
        for each in read_unresolved(material):
            here = inside & (each.low < middle) & (middle < each.high)
            for ladder in each.ladders:
                if (ladder.wave, ladder.spin) == (wave, spin):
                    nudged = ladder._replace(parameters=ladder.parameters.copy())
                    nudged.parameters[kind] *= 1 + _NUDGE
                    before, after = (
                        single_level(each._replace(ladders=(one,)), middle[here])
                        for one in (ladder, nudged)
                    )
                    slopes[:, here] += (after - before) / _NUDGE
        yield slopes
