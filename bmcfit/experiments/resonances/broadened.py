"""Cross sections as one experiment sees them: at its temperature, and with its resolution."""

from collections.abc import Callable, Collection
from copy import copy
from functools import cache, partial
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np

from bmcfit.arrays import Array, IntArray, distinct, gauss_legendre, pairs_within
from bmcfit.experiments.energy.grids import PanelGrid
from bmcfit.experiments.energy.quadrature import Quadrature, at, cut_into_pieces
from bmcfit.experiments.energy.scope import (
    Broadening,
    EnergyScale,
    Mixture,
    NeededEnergies,
    Scope,
    Value,
    summed,
)
from bmcfit.experiments.expression import Constant, Expression, Linear, Outputs, total
from bmcfit.experiments.resonances.banded import Banded, BandedFamily
from bmcfit.experiments.resonances.convolution import (
    BroadeningKernel,
    convolution,
)
from bmcfit.experiments.resonances.doppler import (
    COLDEST,
    FreeGas,
    TemperatureWeights,
    reach_of,
    thermal_speed,
)
from bmcfit.experiments.resonances.focus import Focus
from bmcfit.experiments.resonances.free_operators import Convolved, Ellipsoid, Mixed
from bmcfit.experiments.resonances.panel_choice import (
    PanelNeed,
    adapted,
    around_levels,
    between_kinks,
    poles,
    resonances_of,
)
from bmcfit.experiments.resonances.resolution import sharp
from bmcfit.models.base import Reaction
from bmcfit.models.panels import NODES, Panels

if TYPE_CHECKING:
    from bmcfit.experiments.design import Weight

Sites: TypeAlias = Panels | Array
"""The nodes of panels, or some values of w = √E, for true energies."""
Curve: TypeAlias = Callable[["BroadenedScope", Sites], Expression]
"""A quantity before the resolution acts, which is written in the scope's `doppler_broadened`."""

_STEP = 1e-4
"""Of the central differences by a resolution's variables, in their priors' standard deviations."""
_TRIAL_ROWS = 1000
"""On which the degree of a free resolution's polynomial is chosen. A limit of time."""
_SMALL_FRACTION = 0.02
"""Where a transmission or a yield is below this, its error need not shrink further with it."""


def w_of(sites: Sites) -> Array:
    return sites.nodes.ravel() if isinstance(sites, Panels) else sites


class _Instrument(NamedTuple):
    """The kernels of a quadrature's energies, as a function of the free ones among some values."""

    kernel: Callable[[Array], BroadeningKernel]
    rows: list[int]


class BroadenedScope(Scope):
    """The scope of an experiment on a model that has levels."""

    def __init__(self, unbroadened: Scope, broadening: Broadening) -> None:
        super().__init__(unbroadened.bound, unbroadened.grids)
        assert self.bound.focus is not None
        self._unbroadened, self.broadening, self.scale = unbroadened, broadening, unbroadened.scale
        self.focus: Focus = self.bound.focus
        self.stage, self.memo = unbroadened.stage, unbroadened.memo

    def typical(self, value: Value) -> float:
        return float(self.focus.values[self.row(value)]) if isinstance(value, str) else value

    def _or_held(self, value: Value) -> Value:
        """A variable's one value, if the focus leaves it no other."""
        if (
            isinstance(value, str)
            and self.focus.low[self.row(value)] < self.focus.high[self.row(value)]
        ):
            return value
        return self.typical(value)

    def typical_value(self, expression: Expression) -> Array:
        """(points,) at the focus. There must be grids."""
        values = self.focus.values[:, None]
        with np.errstate(all="ignore"):
            outputs = self.once("typical outputs", lambda: self.stage()(values[self.bound.rows]))
            return expression.value(outputs, values)[:, 0]

    def at_typical_temperature(self) -> "BroadenedScope":
        """In which curves cost less to make."""
        scope, temperature = copy(self), self.typical(self.broadening.temperature)
        scope.broadening = self.broadening._replace(temperature=temperature)
        return scope

    def temperatures(self) -> tuple[float, float]:
        """The lowest and the highest that are provided for, in K."""
        value = self._or_held(self.broadening.temperature)
        if not isinstance(value, str):
            return value, value
        row = self.row(value)
        return max(self.focus.low[row], COLDEST * self.typical(value)), self.focus.high[row]

    def bins(
        self, mixture: Mixture, low: Array, high: Array, kinks: Array | None = None
    ) -> Quadrature:
        """A point has one energy, and a bin several in each of the panels that it meets."""
        if np.array_equal(low, high):
            return at(low)
        scale = self.typical(self.scale.value)
        ends = np.sqrt(np.array([low, high]) * scale)
        kinks = np.empty(0) if kinks is None else np.sqrt(kinks * scale)
        panels = self.panels(mixture, ends[0], ends[1]).all_halved(1 + self.focus.halvings)
        owner, begin, end = cut_into_pieces(
            ends[0], ends[1], distinct([np.zeros(1), panels.left, kinks])
        )
        share = (end - begin) / (panels.right - panels.left)[panels.holding((begin + end) / 2)]
        # Poles lie over half a panel away, so n points err by (1 + 2/share)^(−2n), here by 10⁻⁷.
        counts = np.where(share > 0, np.ceil(8 / np.log1p(2 / (share + 1e-300))).clip(2, NODES), 1)
        w, weights, piece = _gauss(begin, end, counts.astype(np.intp))
        starts = np.append(0, np.cumsum(np.bincount(owner[piece])))
        return Quadrature(w * w / scale, weights * w, starts).normalised()

    def average(self, mixture: Mixture, quadrature: Quadrature) -> Expression:
        return self.average_curve(
            lambda scope, sites: scope.doppler_broadened(mixture, sites), mixture, quadrature, 1e-9
        )

    def average_of(
        self, function: Callable[[Expression], Expression], mixture: Mixture, quadrature: Quadrature
    ) -> Expression:
        return self.average_curve(
            lambda scope, sites: function(scope.doppler_broadened(mixture, sites)),
            mixture,
            quadrature,
        )

    def group_average(
        self, mixture: Mixture, low: Array, high: Array, weight: "Weight"
    ) -> Expression:
        """At 0 K the model's polynomials have the right integrals, however wide their panels."""
        if self.broadening != Broadening() or self.scale != EnergyScale():
            return super().group_average(mixture, low, high, weight)
        if isinstance(self._unbroadened, NeededEnergies):
            kinks = np.zeros(1) if weight.kinks is None else np.append(0, weight.kinks)
            first, last = np.sqrt(cut_into_pieces(low, high, kinks)[1:])
            self._unbroadened.on_panels += [
                PanelNeed(each, first, last, np.inf) for each in mixture
            ]
            return Constant(1.0)
        parts = []
        for reaction, share in mixture.items():
            panels, section = self._at_zero_kelvin(reaction)
            middles = ((panels.left + panels.right) / 2) ** 2
            group, panel = pairs_within(middles.searchsorted(low), middles.searchsorted(high))
            w = panels.nodes[panel]
            masses = panels.weights[panel] * w * weight.function((w * w).ravel()).reshape(w.shape)
            masses *= share / np.bincount(group, masses.sum(1))[group, None]
            parts.append(Linear(Banded.of_panels(group, panel, masses, len(panels.left)), section))
        return total(parts)

    def values(self, mixture: Mixture, energies: Array) -> Expression:
        return self.average(mixture, at(energies))

    def average_curve(
        self,
        curve: Curve,
        reactions: Collection[Reaction],
        quadrature: Quadrature,
        floor: float = _SMALL_FRACTION,
    ) -> Expression:
        """The quadrature's sums of a curve under the resolution. `floor` is for `adapted`."""
        kernel, rows = self._instrument(quadrature)
        typical = self.focus.values[rows]
        knots = kernel(typical).knots
        low, high = ends = knots[:, [0, -1]].T
        # Each variable moves the ends by itself, and the moves add up.
        for place, row in enumerate(rows):
            is_own = np.arange(len(rows)) == place
            limits = (
                np.where(is_own, each[row], typical) for each in (self.focus.low, self.focus.high)
            )
            moves = np.array([kernel(each).knots[:, [0, -1]].T - ends for each in limits])
            low, high = low + moves[:, 0].min(0).clip(max=0), high + moves[:, 1].max(0).clip(0)
        panels = self.panels(reactions, np.maximum(low, ends[0] / 2), high)
        if knots.shape[1] == 1 and not rows and len(knots) <= panels.size:
            return summed(curve(self, knots[:, 0]), quadrature)
        if not self.grids:
            return curve(self, panels)
        fixed = self.at_typical_temperature()
        panels = adapted(panels, lambda some: self.typical_value(curve(fixed, some)), floor)
        panels = panels.all_halved(self.focus.halvings)

        def operator(values: Array) -> Banded:
            return convolution(panels, kernel(values), quadrature)

        if not rows:
            return Linear(operator(typical), curve(self, panels))
        folded, ends = (
            curve(self, panels),
            np.array([self.focus.low, self.focus.high])[:, rows, None],
        )
        of_few, _ = self._instrument(at(quadrature.energies[:: -(-len(knots) // _TRIAL_ROWS)]))
        at_focus = cache(lambda: self.typical_value(folded)[:, None])
        return Convolved(
            operator,
            folded,
            rows,
            _STEP * self.focus.std[rows],
            Ellipsoid(ends.mean(0), (ends[1] - ends[0]) / 2),
            lambda values: convolution(panels, of_few(values))(at_focus()),
        )

    def panels(self, reactions: Collection[Reaction], low: Array, high: Array) -> Panels:
        """Those that meet these intervals of w, around the levels of these reactions' nuclides."""
        found, kinks = [np.zeros(1, complex)], []
        for nuclide in dict.fromkeys(reaction.nuclide for reaction in reactions):
            levels = self.once(("levels", nuclide), partial(resonances_of, self.bound, nuclide))
            speed = thermal_speed(self.temperatures()[0], self.bound.model.masses[nuclide])
            found.append(poles(self.bound, levels, speed))
            kinks.append(np.sqrt(levels.kinks))
        panels = around_levels(between_kinks(low.min(), high.max(), kinks), np.concatenate(found))
        return panels.take(panels.overlapping(low * (1 - 1e-12), high * (1 + 1e-12)))

    def doppler_broadened(self, mixture: Mixture, sites: Sites) -> Expression:
        """A sample's cross section in barn."""
        scales = self.broadening.sample_scale
        return total(
            self._of_reaction(reaction, sites)
            * (self.scalar(scales.get(reaction.nuclide, 1.0)) * share)
            for reaction, share in mixture.items()
        )

    def _of_reaction(self, reaction: Reaction, sites: Sites) -> Expression:
        w, (coldest, hottest) = w_of(sites), self.temperatures()
        if not hottest and not isinstance(sites, Panels):
            return self._unbroadened.with_scale(EnergyScale()).values({reaction: 1.0}, w * w)
        awr, temperature = (
            self.bound.model.masses[reaction.nuclide],
            self._or_held(self.broadening.temperature),
        )
        if isinstance(self._unbroadened, NeededEnergies):
            low, high = sites if isinstance(sites, Panels) else (w, w)
            speeds = thermal_speed(coldest, awr), thermal_speed(hottest, awr)
            cold, hot = (reach_of(low, high, speed) for speed in speeds)
            need = PanelNeed(reaction, np.minimum(cold[0], hot[0]), hot[1], speeds[0])
            self._unbroadened.on_panels.append(need)
            return Constant(1.0)
        panels, section = self._at_zero_kelvin(reaction)

        key = reaction.nuclide, coldest, hottest, w.tobytes()

        def operator(kelvin: float) -> Banded:
            return convolution(panels, FreeGas(w, thermal_speed(kelvin, awr)))

        if not isinstance(temperature, str):
            return Linear(self.once(key, lambda: operator(hottest)), section)
        weights = TemperatureWeights.between(coldest, hottest)
        nodes = weights.nodes.energies.tolist()
        family = self.once(key, lambda: BandedFamily([*map(operator, nodes)]))
        return Mixed(family, weights, section, (self.row(temperature),))

    def _at_zero_kelvin(self, reaction: Reaction) -> tuple[Panels, Expression]:
        grid, first = self.grids[reaction], self.offsets[reaction]
        assert isinstance(grid, PanelGrid)
        return grid.panels, Outputs(slice(first, first + grid.panels.size))

    def _instrument(self, quadrature: Quadrature) -> _Instrument:
        resolution, stated = self.broadening.resolution, quadrature.energies
        values = {k: self._or_held(v) for k, v in self.broadening.instrument(self.scale).items()}
        names = list(dict.fromkeys(each for each in values.values() if isinstance(each, str)))
        is_point = quadrature.spread(np.diff(quadrature.starts)) == 1

        def kernel(free: Array) -> BroadeningKernel:
            given = dict(zip(names, free.tolist(), strict=True))
            numbers = {k: given[v] if isinstance(v, str) else v for k, v in values.items()}
            if resolution is None:
                return sharp(stated * numbers["energy_scale"])
            return resolution.kernel(stated, is_point, numbers, self.focus.halvings)

        return _Instrument(kernel, [self.row(name) for name in names])


def _gauss(begin: Array, end: Array, counts: IntArray) -> tuple[Array, Array, IntArray]:
    """Abscissas and weights of Gauss's rule with so many points on each piece, and their pieces."""
    rules = np.zeros((2, NODES + 1, NODES))
    for count in range(1, NODES + 1):
        rules[:, count, :count] = gauss_legendre(count)
    piece, node = pairs_within(0 * counts, counts)
    abscissas, weights = rules[:, counts[piece], node]
    width = (end - begin)[piece]
    return begin[piece] + width * abscissas, weights * np.where(width, width, 1), piece
