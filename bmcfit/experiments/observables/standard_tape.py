"""A standard's cross section and covariance, from an ENDF-6 tape."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from bmcfit.arrays import Array, distinct, relative
from bmcfit.deck.node import Node
from bmcfit.deck.sources import Sources
from bmcfit.experiments.energy.curves import Curve
from bmcfit.experiments.energy.quadrature import averages
from bmcfit.formats.endf import matrices
from bmcfit.formats.endf.covariances import Span, check_terms
from bmcfit.formats.endf.curves import (
    CAPTURE,
    ELASTIC,
    FIRST_CHANCE_FISSION,
    FISSION,
    NAMES,
    SUMS,
    read_curves,
    with_sums,
)
from bmcfit.formats.endf.ranges import Range, read_ranges
from bmcfit.formats.endf.tape import NEUTRON_SUBLIBRARY, Material, read_materials
from bmcfit.formats.endf.unresolved import read_covariance, read_unresolved
from bmcfit.models.nuclides import standard_name
from bmcfit.models.urr.endf_mapping import evaluated, nuclide_of, only_one, single_level

MAX_INTERVALS = 2000
"""Times reactions, of a covariance matrix."""
_STEP = 0.005
"""In ln E. Straight lines over it follow 1/v to 3e-6."""
_INSIDE = 1e-9
"""Relative: so far from a step, a cross section is on one side of it."""
_NUDGE = 1e-4
"""Relative, of a resonance parameter, for a derivative."""
_RESONANT = (ELASTIC, CAPTURE, FISSION)
"""In the order of `single_level`."""


class Tape(NamedTuple):
    material: Material
    nuclide: str
    reaction: int
    """MT"""

    @property
    def reaction_name(self) -> str:
        return NAMES.get(self.reaction, f"MT{self.reaction}")

    def curve(self, node: Node, span: Span) -> Curve:
        """The infinitely dilute cross section over the span."""
        for each in _ranges(self.material, 2, span):
            if each.fields["LRU"] == 1:
                raise node.error(
                    f"this tape gives {self.nuclide} as resolved resonances up to "
                    f"{float(each.fields['EH']) / 1e3:g} keV, where its MF3 is not the cross "
                    "section: keep the data above that by `energy_range`, or tabulate the standard"
                )
        return _curves(self.material, [self.reaction], span)[self.reaction]

    def has_covariance(self, span: Span) -> bool:
        """Whether it claims to give the reaction one."""
        has_parameters = any(each.unresolved for each in _ranges(self.material, 32, span))
        return has_parameters or self.reaction in self.material.files.get(33, ())


@lru_cache(maxsize=2)
def _materials(content: bytes, source: str, nuclide: str | None) -> list[Material]:
    """Those for this nuclide, parsed. If there are none, all of them."""
    materials = read_materials(content, source)
    found = [each for each in materials if nuclide in (None, nuclide_of(each))]
    return [found[0].parsed(2, 3, 32, 33)] if len(found) == 1 else found or materials


def read_tape(node: Node, sources: Sources) -> Tape:
    """`{endf: FILE, reaction: capture}`, with a `nuclide` if the tape holds several."""
    source = sources.read(node["endf"])
    wanted = standard_name(node["nuclide"].text()) if "nuclide" in node else None
    materials = _materials(source.content, source.name, wanted)
    names = [nuclide_of(each) or f"ZA{int(each.header['ZA'])}" for each in materials]
    if len(set(names)) > 1 or wanted not in (None, names[0]):
        place = node.get("nuclide") or node["endf"]
        raise place.error(f"{source.name} holds {', '.join(names)}: name one as `nuclide`")
    material = only_one(materials)
    if material.header["NSUB"] != NEUTRON_SUBLIBRARY:
        raise node["endf"].error(f"{source.name} is not an evaluation for incident neutrons")
    check_terms(material)
    numbers = {name: mt for mt, name in NAMES.items()}
    given = node["reaction"]
    reaction = given.integer(1) if given.text().isdecimal() else numbers[given.choice(numbers)]
    if reaction not in material.files.get(3, ()):
        raise given.error(f"{source.name} has no cross section for this reaction, MT{reaction}")
    return Tape(material, names[0], reaction)


def _ranges(material: Material, file: int, span: Span) -> list[Range]:
    """The ranges that reach into the span, unless MF3 already holds all their resonances."""
    ranges = read_ranges(material, file) if material.header["LRP"] == 1 else []
    return [r for r in ranges if r.fields["EL"] < span.high and span.low < r.fields["EH"]]


def _curves(material: Material, reactions: Sequence[int], span: Span) -> dict[int, Curve]:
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
    # A tape may lack some parts of a sum, so the sum's own table counts.
    found = sums | tabulated
    for mt, whole in evaluated(material, energies).items() if has_unresolved else ():
        found[mt] = found.get(mt, 0.0) + whole - sums.get(mt, 0.0)
    zero = np.zeros(len(energies))
    ends = {mt: found.get(mt, zero).reshape(2, -1) for mt in reactions}
    return {mt: Curve(nodes[:-1], nodes[1:], left, right) for mt, (left, right) in ends.items()}


def relative_covariance(
    node: Node, material: Material, reactions: Sequence[int], span: Span
) -> tuple[Array, Array]:
    """Bounds of intervals, and the matrix over those of each reaction in turn.

    As in processing codes, it is that of MF33 plus what follows from MF32.
    """
    for term in (term for mt in reactions for term in matrices.derivations(material, mt, span)):
        if term["LTY"]:
            raise node.error(
                f"from {float(term['E1']) / 1e3:g} keV on, this tape's MF33 rests on that of "
                f"MAT {term['MATS']}, and is not the whole uncertainty: {_ADVICE}"
            )
    bounds = matrices.bounds_of(material, reactions, span)
    uncertain = [each for each in _ranges(material, 32, span) if each.unresolved]
    if uncertain:
        ends = [float(each.fields[key]) for each in uncertain for key in ("EL", "EH")]
        bounds = distinct([bounds, matrices.even_bounds(span), np.clip(ends, *span)])
    parts = matrices.involved(material, reactions, span)
    if len(bounds) * len(reactions) > MAX_INTERVALS:
        raise node.error(f"this covariance is past the limit of {MAX_INTERVALS:,} intervals")
    means = {
        mt: averages(bounds[:-1], bounds[1:], kinks=curve.kinks).integrate(curve.at)
        for mt, curve in _curves(material, parts, span).items()
    }
    matrix = matrices.relative_covariance(material, reactions, bounds, means)
    for each in uncertain:
        covariance, places = read_covariance(material, each)
        slopes = np.array([*_slopes(material, each, places, bounds)])
        sums = np.array([[_holds(mt, part) for part in _RESONANT] for mt in reactions], float)
        absolute = np.einsum("ar,pri->aip", sums, slopes)
        factor = relative(absolute, np.array([means[mt] for mt in reactions])[..., None])
        factor = factor.reshape(len(matrix), -1)
        matrix += factor @ covariance @ factor.T
    return bounds, matrix


_ADVICE = "give the standard's own, as in `uncertainty: 5%`"


def check_uncertain(node: Node, variances: Array, energies: Array) -> None:
    """Refuse a covariance that leaves the standard exact at some of the data's `energies`."""
    if (is_exact := variances <= 0).any():
        energy = energies[np.argmax(is_exact)] / 1e3
        raise node.error(f"this tape gives the reaction no variance at {energy:g} keV: {_ADVICE}")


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
