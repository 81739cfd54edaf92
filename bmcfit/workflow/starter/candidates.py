"""An EXFOR data set as a possible experiment, and what rules it out whatever else is taken."""

import re
from typing import NamedTuple

import numpy as np

from bmcfit.arrays import BoolArray
from bmcfit.deck import document
from bmcfit.errors import InputError
from bmcfit.experiments.data.exfor import nearest_levels
from bmcfit.experiments.data.exfor_conditions import check_conditions
from bmcfit.experiments.data.points import within
from bmcfit.formats.dataset import Dataset
from bmcfit.formats.endf.covariances import Span
from bmcfit.formats.exfor.reaction import MeasuredQuantity
from bmcfit.formats.exfor.sets import ENERGIES, ExforSet

THICK = ("transmission", "self_indication")
"""The kinds of data on thick samples that need nothing but what an entry codes."""
_MOST_UNBINNED = 300
"""A set with more energies than that is taken to be raw channels."""


class Candidate(NamedTuple):
    file: str
    """As the deck will name it."""
    data: ExforSet
    level: int = 0
    """Of inelastic data by level: the one whose rows are meant, counted from 1."""
    thresholds: tuple[float, ...] = ()
    """With `level`: those of all the model's levels, in eV."""
    is_dependent: bool = False
    """Whether it is taken although its entry derives it from another that is."""

    @property
    def label(self) -> str:
        """As options name it: the subentry, and any pointer after a colon."""
        return self.data.subentry.number + (f":{self.data.pointer}" if self.data.pointer else "")

    @property
    def surname(self) -> str:
        """The first author's, in small letters."""
        author = self.data.citation.partition(",")[0].lower().replace(" et al", "").replace("'", "")
        return str(["x4", *re.findall(r"[a-z]{2,}", author)][-1])

    @property
    def name(self) -> str:
        """The experiment's, such as kim_23302002."""
        level = f"_level_{self.level}" if self.level else ""
        return f"{self.surname}_{self.label.replace(':', '_')}{level}"

    @property
    def entry(self) -> str:
        return self.data.subentry.number[:-3]

    @property
    def quantity(self) -> MeasuredQuantity:
        """Of a set that is not `unfit`."""
        assert self.data.quantity is not None
        return self.data.quantity

    def is_raw(self, span: Span) -> bool:
        return len(np.unique(self.points(span).energy_low)) > _MOST_UNBINNED

    def is_called(self, name: str) -> bool:
        return name.upper() in (self.label, self.data.subentry.number)

    def rows(self, span: Span) -> BoolArray:
        """Which of the set's points the experiment has."""
        inside = within(self.data.dataset, *span)
        if self.level:
            inside &= nearest_levels(self.data, self.thresholds) == self.level
        return inside

    def points(self, span: Span) -> Dataset:
        return self.data.dataset.take(np.flatnonzero(self.rows(span)))


def reaches(data: ExforSet, span: Span) -> bool:
    """Whether a row's energy, or an end of its bin, is in the range. If unreadable, it may be."""
    try:
        energies = data.scaled([*ENERGIES, "EN-MIN", "EN-MAX", "KT"], "eV")
    except InputError:
        return data.quantity is not None
    return bool(((energies >= span.low * (1 - 1e-9)) & (energies <= span.high * (1 + 1e-9))).any())


def unfit(candidate: Candidate, span: Span) -> str:
    """Why the set cannot go into a deck, if it cannot."""
    data, quantity = candidate.data, candidate.data.quantity
    if quantity is None:
        return f"holds {data.reaction}, which bmcfit does not calculate"
    if newer := data.links("SPSDD", "OUTDT"):
        return f"is superseded by {newer[0]}" if newer[0] else "is superseded"
    if quantity.evaluated:
        return "is evaluated, and not measured"
    if quantity.kind not in ("cross_section", "ratio", *THICK):
        return f"holds {quantity}, which needs keys that only you can give"
    if heading := data.spectrum_heading:
        return f"is given at {heading}, which stands for a whole spectrum"
    try:
        if not (data.points.any() and candidate.rows(span).any()):
            return "has no points in the range, which --energy-range changes"
    except InputError as error:
        return f"cannot be read: {error.cause}"
    if quantity.kind in THICK and "thickness" not in data.dataset.extras:
        return "gives no thickness in atoms/b"
    return _refusal(data)


def _refusal(data: ExforSet) -> str:
    """What a deck's reader would say of the set's conditions, with no key to settle it."""
    experiment = document.parse("data: {subentry: x}", "")
    everything = np.ones(len(data.dataset.value), dtype=bool)
    try:
        check_conditions(experiment, data, everything, lambda _: False)
    except InputError as error:
        return f"needs keys that only you can give, as {error.cause.partition(': ')[2]}"
    return ""
