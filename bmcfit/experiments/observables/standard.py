"""A cross section that is known from elsewhere, as one part of a ratio.

In a bin it is ⟨σ⟩ exp(Σ θ r), where r is the relative shift of that average by one standard
deviation of a nuisance parameter θ. All ratios to one standard share those.
"""

from collections.abc import Hashable, Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from bmcfit.arrays import Array, distinct
from bmcfit.deck.node import Node
from bmcfit.deck.variables import Variables
from bmcfit.experiments.data.measurement import Measurement
from bmcfit.experiments.data.reader import natural_target
from bmcfit.experiments.effects import read_energy_scale
from bmcfit.experiments.energy import curve_reader
from bmcfit.experiments.energy.curves import NOTHING, Curve
from bmcfit.experiments.energy.quadrature import Quadrature, averages
from bmcfit.experiments.energy.scope import Scope
from bmcfit.experiments.entry import Entry
from bmcfit.experiments.expression import Combination, Constant, Expression, exp
from bmcfit.experiments.natural import MOST_LEFT_OUT
from bmcfit.experiments.observables.base import Observable
from bmcfit.formats.units import SAME_ENERGY
from bmcfit.models.base import Reaction
from bmcfit.models.nuclides import abundances, standard_name
from bmcfit.models.reactions import reaction_name

if TYPE_CHECKING:
    from bmcfit.experiments.observables.standard_tape import Tape

_OWN_KEYS = ("reaction", "nuclide", "uncertainty")
_OF_TAPE, _EXACT = "endf", "none"
"""Words under `uncertainty`."""
_LOST_VARIANCE = 0.01
"""What the modes that are left out may add to a point, as a share of the standard's variance there,
and to any sum of points, as a share of its statistical variance."""
_MOST_POINTS = 2000
"""Of one ratio. So many stand for all in the choice of the modes."""


class TapeModes(NamedTuple):
    """Independent relative shifts, each constant between the `bounds`."""

    names: Sequence[str]
    bounds: Array
    shifts: Array
    """(intervals, names)"""


class Standard(Observable):
    """Reading one has three steps: its keys, then `cover`, and last `share_uncertainties`."""

    unit = "b"

    def __init__(self, reaction: Reaction) -> None:
        super().__init__(" ".join(reaction).strip() or "standard", ())
        self.reaction = reaction
        """Either part is empty if the deck does not say."""
        self.curve = NOTHING
        self.fraction = 0.0
        """A relative uncertainty that is the same at all energies."""
        self.columns: dict[str, Curve] = {}
        """Fully correlated uncertainties, in barn."""
        self.prefix = ""
        """Of the names of the nuisance parameters for those two."""
        self.modes: TapeModes | None = None

    def expression(self, measurement: Measurement, scope: Scope) -> Expression:
        assert not isinstance(scope.scale.value, str)
        bins = self.bins(measurement, scope.scale.value)
        mean = bins.integrate(self.curve.at)
        shifts = {name: bins.integrate(column.at) / mean for name, column in self.columns.items()}
        if self.fraction:
            shifts["normalization"] = np.full(len(mean), self.fraction)
        shifts = {f"{self.prefix}.{name}": shift for name, shift in shifts.items()}
        if self.modes is not None:
            names, bounds, steps = self.modes
            shifts |= zip(names, self.weighted_means(bins, bounds, steps).T, strict=True)
        if not shifts:
            return Constant(mean)
        rows = [scope.row(name) for name in shifts]
        return exp(Combination(rows, np.column_stack(list(shifts.values())))) * mean

    def bins(
        self, measurement: Measurement, scale: float, bounds: Array | None = None
    ) -> Quadrature:
        """Flat averages over the true energies, cut where the standard or its covariance turns."""
        bounds = self.modes.bounds if self.modes else bounds
        kinks = self.curve.kinks if bounds is None else distinct([self.curve.kinks, bounds])
        return averages(
            measurement.energy_low * scale, measurement.energy_high * scale, kinks=kinks
        )

    def weighted_means(self, bins: Quadrature, bounds: Array, steps: Array) -> Array:
        """⟨σ f⟩/⟨σ⟩ (points, k), of functions f (intervals, k) that are constant between bounds."""
        interval = np.searchsorted(bounds[1:-1], bins.energies, side="right")
        return bins.scaled(self.curve.at(bins.energies)).normalised().sum(steps[interval])


class Use(NamedTuple):
    """One ratio's use of a standard, until the nuisance parameters are known."""

    standard: Standard
    node: Node
    measurement: Measurement
    scale: float
    source: Hashable
    """Equal for all uses of one tape's material, one named reaction, or one table."""
    tape: "Tape | None"
    """If its covariance counts."""


class StandardReader:
    """`{endf: FILE, reaction: capture}`, or a tabulated function."""

    def __init__(self, entry: Entry, node: Node) -> None:
        self._entry, self._node, self._tape = entry, node, None
        if "endf" in node:
            from bmcfit.experiments.observables.standard_tape import read_tape

            self._tape = read_tape(node.mapping(("endf", *_OWN_KEYS)), entry.sources)
            self.standard = Standard(Reaction(self._tape.nuclide, self._tape.reaction_name))
            return
        nuclide = standard_name(node["nuclide"].text()) if "nuclide" in node else ""
        reaction = reaction_name(node["reaction"].text()) if "reaction" in node else ""
        self.standard = Standard(Reaction(nuclide, reaction))
        node.mapping((*curve_reader.KEYS, *_OWN_KEYS))
        self.standard.curve, self._columns = curve_reader.read_uncertain(node, entry.sources)

    def cover(self, measurement: Measurement) -> Measurement:
        """Complete the standard for these points, which are returned with any warning."""
        node, standard, tape = self._node, self.standard, self._tape
        if isinstance(scale := read_energy_scale(self._entry).value, str):
            cause = "this must be a fixed number, since a standard is not smooth in energy"
            raise self._entry.node["energy_scale"].error(cause)
        self._check_element()
        low, high = _ends([measurement], [scale])
        source: Hashable
        if tape is None:
            # Two tables of one named standard are excerpts or editions of it, and err together.
            name = standard.reaction if standard.reaction.nuclide else None
            stated, source = list(self._columns), name or b"".join(map(bytes, standard.curve[:4]))
        else:
            from bmcfit.formats.endf.covariances import Span

            standard.curve = tape.curve(node["endf"], Span(low, high))
            stated = [_OF_TAPE] if tape.has_covariance(Span(low, high)) else []
            source = repr([text.lines for text in tape.material.texts.values()]).encode()
        self._check_coverage(measurement, scale)
        if "uncertainty" not in node and not stated:
            note = (
                f"{self._entry.name}: its standard has no uncertainty and counts as exact, so the "
                f"result's may be too small: add a line such as `uncertainty: 2%` to {node.path}, "
                f"or `uncertainty: {_EXACT}` if that is meant"
            )
            measurement = measurement._replace(notes=(*measurement.notes, note))
        elif "uncertainty" not in node:
            node.infer("uncertainty", self._default(stated))
        has_covariance = "uncertainty" in node and self._read_uncertainty(stated)
        use = Use(standard, node, measurement, scale, source, tape if has_covariance else None)
        self._entry.standards.append(use)
        return measurement

    def _check_element(self) -> None:
        """One isotope may stand for a natural sample only if that holds hardly any other."""
        entry, nuclide = self._entry, self.standard.reaction.nuclide
        is_denominator = entry.place(self._node).endswith("denominator")
        element = natural_target(entry.node, entry.sources, is_denominator)
        if not element or nuclide in ("", f"{element}-0"):
            return
        if abundances(element).get(nuclide, 0) < 1 - MOST_LEFT_OUT:
            raise self._node.error(f"the data are for natural {element}, and not for {nuclide}")

    def _default(self, stated: Sequence[str]) -> str:
        if len(stated) > 1:
            raise self._node.error(
                f"say which of the columns {', '.join(stated)} make up the standard's `uncertainty`"
            )
        return stated[0]

    def _read_uncertainty(self, stated: Sequence[str]) -> bool:
        """Whether the tape's covariance is among its parts, which add in quadrature."""
        words = []
        for item in self._node["uncertainty"].one_or_more():
            if not item.is_quantity:
                words.append(item.choice([*stated, _EXACT]))
            elif item.text().endswith("%"):
                amount = item.uncertainty("").amount
                self.standard.fraction = float(np.hypot(self.standard.fraction, amount))
            else:
                raise item.error(f"give a percentage, such as 2%, or the word {_EXACT}")
        if self._tape is None:
            self.standard.columns = {w: self._columns[w]() for w in words if w != _EXACT}
        return self._tape is not None and _OF_TAPE in words

    def _check_coverage(self, measurement: Measurement, scale: float) -> None:
        curve, low, high = self.standard.curve, measurement.energy_low, measurement.energy_high
        lacking = self.standard.bins(measurement, scale).integrate(curve.at) <= 0
        for begin, end in curve.gaps(low.min() * scale, high.max() * scale):
            lacking |= (low * scale < end) & (high * scale > begin)
        if lacking.any():
            first = int(np.argmax(lacking))
            where = f"{low[first]:g}" + (f" to {high[first]:g}" if high[first] > low[first] else "")
            raise self._node.error(
                f"the standard is zero or not given for the point at {where} eV: leave that out "
                "by `energy_range`"
            )


def _ends(measurements: Sequence[Measurement], scales: Sequence[float]) -> tuple[float, float]:
    """Of the true energies. A last point lies inside, so that it takes the value above a step."""
    pairs = list(zip(measurements, scales, strict=True))
    low = min(float(each.energy_low.min()) * scale for each, scale in pairs)
    high = max(float(each.energy_high.max()) * scale for each, scale in pairs)
    return low, high * (1 + 1e3 * SAME_ENERGY)


def share_uncertainties(uses: Iterable[Use], variables: Variables) -> None:
    """Give each standard its nuisance parameters, once the energies of all its ratios are known."""
    by_source: dict[Hashable, list[Use]] = {}
    for use in uses:
        by_source.setdefault(use.source, []).append(use)
    labels = []
    for group in by_source.values():
        label = group[0].standard.reaction.nuclide
        labels.append(label := f"standard.{label}" if label else "standard")
        label += f"_{labels.count(label)}" if labels.count(label) > 1 else ""
        for standard, node, *_ in group:
            standard.prefix = f"{label}.{standard.reaction.name}" if "endf" in node else label
            for name in [*standard.columns, *(["normalization"] if standard.fraction else [])]:
                variables.unit_normal(f"{standard.prefix}.{name}", node)
        if of_tape := [use for use in group if use.tape is not None]:
            _add_modes(of_tape, label, variables)


def _add_modes(uses: Sequence[Use], label: str, variables: Variables) -> None:
    """The fewest that reproduce a tape's covariance between all the points of these ratios."""
    from bmcfit.experiments.observables import standard_tape
    from bmcfit.formats.endf.covariances import Span

    tapes = [use.tape for use in uses if use.tape is not None]
    reactions = list(dict.fromkeys(tape.reaction for tape in tapes))
    span = Span(*_ends([use.measurement for use in uses], [use.scale for use in uses]))
    bounds, matrix = standard_tape.relative_covariance(
        uses[0].node["endf"], tapes[0].material, reactions, span
    )
    variances, vectors = np.linalg.eigh(matrix)
    # Rounding leaves some tapes with negative eigenvalues.
    factor = (vectors * np.sqrt(np.maximum(variances, 0))).reshape(len(reactions), -1, len(matrix))
    stated = matrix.diagonal().reshape(len(reactions), -1, 1)
    shifts, precisions = [], []
    for use, tape in zip(uses, tapes, strict=True):
        place, count = reactions.index(tape.reaction), len(use.measurement.value)
        few = use.measurement.take(np.arange(0, count, -(-count // _MOST_POINTS)))
        bins = use.standard.bins(few, use.scale, bounds)
        interval = np.searchsorted(bounds[1:-1], bins.energies, side="right")
        standard_tape.check_uncertain(use.node["endf"], stated[place, interval, 0], bins.energies)
        shifts.append(use.standard.weighted_means(bins, bounds, factor[place]))
        precisions.append(np.abs(few.value) / few.uncertainty * np.sqrt(count / len(few.value)))
    directions = _leading(np.vstack(shifts), np.concatenate(precisions))
    numbers = range(1, directions.shape[1] + 1)
    names = [variables.unit_normal(f"{label}.mode_{k}", uses[0].node) for k in numbers]
    for use, tape in zip(uses, tapes, strict=True):
        use.standard.modes = TapeModes(
            names, bounds, factor[reactions.index(tape.reaction)] @ directions
        )


def _leading(shifts: Array, precision: Array) -> Array:
    """(n, k) the principal directions of relative shifts (points, n), as far as they matter.

    `precision` (points,) is each point's value over its statistical uncertainty.
    """
    std = np.linalg.norm(shifts, axis=1, keepdims=True)
    directions = np.linalg.svd(shifts / std, full_matrices=False)[2].T
    directions *= np.where((shifts @ directions).sum(axis=0) < 0, -1, 1)
    # What is lost with each direction and all that follow it.
    lost = np.cumsum((shifts @ directions)[:, ::-1] ** 2, axis=1)[:, ::-1]
    matters = np.maximum((lost / std**2).max(axis=0), precision**2 @ lost) > _LOST_VARIANCE
    return np.asarray(directions[:, matters])
