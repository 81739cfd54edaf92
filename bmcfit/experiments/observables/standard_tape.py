"""A standard's cross section and covariance, from an ENDF-6 tape."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bmcfit.arrays import Array
from bmcfit.deck.node import Node
from bmcfit.deck.sources import Sources
from bmcfit.experiments import library
from bmcfit.experiments.energy.curves import Curve
from bmcfit.formats.endf import matrices
from bmcfit.formats.endf.covariances import Span, check_terms
from bmcfit.formats.endf.curves import (
    NAMES,
)
from bmcfit.formats.endf.tape import Material
from bmcfit.models.tapes import read_material

MAX_INTERVALS = 2000
"""Times reactions, of a covariance matrix."""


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
        if resolved := library.resolved_spans(self.material, span):
            raise node.error(
                f"this tape gives {self.nuclide} as resolved resonances up to "
                f"{resolved[-1].high / 1e3:g} keV, where its MF3 is not the cross "
                "section: keep the data above that by `energy_range`, or tabulate the standard"
            )
        return library.cross_sections(self.material, [self.reaction], span)[self.reaction]

    def has_covariance(self, span: Span) -> bool:
        """Whether it claims to give the reaction one."""
        has_parameters = bool(library.uncertain_ranges(self.material, span))
        return has_parameters or self.reaction in self.material.files.get(33, ())


def read_tape(node: Node, sources: Sources) -> Tape:
    """`{endf: FILE, reaction: capture}`, with a `nuclide` if the tape holds several."""
    nuclide, material = read_material(node, "nuclide", sources, (2, 3, 32, 33))
    check_terms(material)
    numbers = {name: mt for mt, name in NAMES.items()}
    given = node["reaction"]
    reaction = given.integer(1) if given.text().isdecimal() else numbers[given.choice(numbers)]
    if reaction not in material.files.get(3, ()):
        raise given.error(f"{material.source} has no cross section for this reaction, MT{reaction}")
    return Tape(material, nuclide, reaction)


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
    bounds = library.covariance_bounds(material, reactions, span)
    if len(bounds) * len(reactions) > MAX_INTERVALS:
        raise node.error(f"this covariance is past the limit of {MAX_INTERVALS:,} intervals")
    return bounds, library.relative_covariance(material, reactions, bounds)


_ADVICE = "give the standard's own, as in `uncertainty: 5%`"


def check_uncertain(node: Node, variances: Array, energies: Array) -> None:
    """Refuse a covariance that leaves the standard exact at some of the data's `energies`."""
    if (is_exact := variances <= 0).any():
        energy = energies[np.argmax(is_exact)] / 1e3
        raise node.error(f"this tape gives the reaction no variance at {energy:g} keV: {_ADVICE}")
