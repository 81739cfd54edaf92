"""What the observables of thick samples have in common: self-shielding that is computed."""

from collections.abc import Mapping

import numpy as np

from bmcfit.arrays import Array, IntArray
from bmcfit.deck.node import Node
from bmcfit.deck.variables import Quantity
from bmcfit.experiments.data.measurement import Measurement
from bmcfit.experiments.data.reader import POINT_KEYS
from bmcfit.experiments.effects import ENERGY_KEYS, read_energy_scale
from bmcfit.experiments.energy.grids import ChebyshevGrid, Interpolation, grid_between
from bmcfit.experiments.energy.quadrature import Quadrature
from bmcfit.experiments.energy.scope import Mixture, Scope, Value, summed
from bmcfit.experiments.entry import SAMPLE_KEYS, Entry, Observed
from bmcfit.experiments.expression import Constant, Expression, Linear, exp
from bmcfit.experiments.observables.base import Observable
from bmcfit.experiments.shielding.sample import Conditions, Disc, Sample, error_names
from bmcfit.models.base import Reaction
from bmcfit.models.reactions import read_reaction

KEYS = (
    *("thickness", "thickness_scale", "temperature", "self_shielding"),
    *(*POINT_KEYS, *SAMPLE_KEYS, *ENERGY_KEYS),
)
MAX_SAMPLES, MAX_TEMPERATURES = 100, 20
"""In one experiment. Each temperature costs a surface of its own."""
MAX_THICKNESS = 5.0
"""In atoms/barn, which is about a metre of metal."""
_FEWEST_NODES, _NODES_PER_WIDTH = 4, 2.5
"""Of the grid that stands in for a sample's energies. Tuned to give a transmission to 10⁻⁷."""


class ThickSample(Observable):
    """The bin's average of a dilute value times the sample's factor, which follows the variables.

    The dilute value is exp(−n σ) for the total cross section, or n σ for a reaction in a disc.
    """

    def __init__(self, label: str, section: Mixture, sample: Sample) -> None:
        """The measurement's thicknesses and temperatures, if any, replace those of `sample`."""
        super().__init__(label, section)
        self.section, self.sample = section, sample

    def samples(self, measurement: Measurement) -> tuple[list[Sample], IntArray]:
        sample, points = self.sample, len(measurement.value)
        columns = [
            np.zeros(points) if each is None else each
            for each in (measurement.thickness, measurement.temperature)
        ]
        distinct, owner = np.unique(columns[0] + 1j * columns[1], return_inverse=True)
        conditions = sample.conditions
        return [
            sample._replace(
                conditions=conditions._replace(temperature=each.imag or conditions.temperature),
                thickness=each.real or sample.thickness,
            )
            for each in distinct.tolist()
        ], owner

    def expression(self, measurement: Measurement, scope: Scope) -> Expression:
        samples, owner = self.samples(measurement)
        bins = scope.bins(self.section, measurement.energy_low, measurement.energy_high)
        grid = self._own_grid(scope, bins.energies)
        if grid is None or len(grid.energies) * len(samples) >= len(bins.energies):
            return summed(self._at(bins.energies, samples, bins.spread(owner), scope), bins)
        energies = np.tile(grid.energies, len(samples))
        curves = self._at(energies, samples, np.arange(len(energies)) // len(grid.energies), scope)
        return Linear(InterpolationBySample(grid, bins, owner), curves)

    def factor(self, measurement: Measurement, scope: Scope) -> Expression:
        dilute = Scope(scope.bound._replace(surfaces=None), scope.grids).with_scale(scope.scale)
        return self.expression(measurement, scope) / self.expression(measurement, dilute)

    def _at(
        self, energies: Array, samples: list[Sample], owner: IntArray, scope: Scope
    ) -> Expression:
        """At each energy, for the sample that is its `owner`."""
        thickness = np.array([sample.thickness for sample in samples])[owner]
        depth = scope.scalar(self.sample.thickness_scale) * Constant(thickness)
        section = scope.values(self.section, energies)
        log_factor = scope.log_factor(samples, owner, energies)
        if self.sample.disc:
            return section * depth * exp(log_factor)
        return exp(section * -depth + log_factor)

    def _own_grid(self, scope: Scope, energies: Array) -> ChebyshevGrid | None:
        """Nodes that stand in for many energies, unless a cusp moves with the energy scale."""
        surfaces = scope.bound.surfaces
        is_smooth = all(isinstance(scope.grids.get(each), ChebyshevGrid) for each in self.section)
        has_moving_cusp = isinstance(scope.scale.value, str) and scope.thresholds(self.section)
        if surfaces is None or has_moving_cusp or not is_smooth:
            return None
        span, thresholds = (
            (energies.min(), energies.max()),
            surfaces.thresholds(self.sample.conditions),
        )
        return grid_between(*span, thresholds, _FEWEST_NODES, _NODES_PER_WIDTH)


class InterpolationBySample(Interpolation):
    """The features are one curve after another, of which each point averages its `owner`."""

    def __init__(self, grid: ChebyshevGrid, quadrature: Quadrature, owner: IntArray) -> None:
        super().__init__(grid, quadrature)
        self._owner, self._curves = owner, int(owner.max()) + 1
        self.width *= self._curves

    def block(self, points: slice) -> Array:
        rows = super().block(points)
        spread = np.zeros((len(rows), self._curves, rows.shape[1]))
        spread[np.arange(len(rows)), self._owner[points]] = rows
        return spread.reshape(len(rows), self.width)


def cross_section(entry: Entry, name: str) -> dict[Reaction, float]:
    """That reaction in the entry's sample. Fission is of those nuclides that have it, if any do."""
    shares, model = entry.sample(), entry.model
    if name == "fission":
        fissile = {n: share for n, share in shares.items() if name in model.partials(n, [name])}
        shares = fissile or shares
    return {
        read_reaction(entry.node["observable"], nuclide, model, entry.variables, name): share
        for nuclide, share in shares.items()
    }


def read_one_thickness(entry: Entry, measurement: Measurement) -> tuple[Value, Measurement]:
    """`read_thickness` for resolved resonances, where an experiment has one sample."""
    if "self_shielding" in entry.node or measurement.self_shielding is not None:
        raise (entry.node.get("self_shielding") or entry.node["data"]).error(
            "resolved resonances shield themselves with no factor: leave out `self_shielding`"
        )
    thickness, measurement = read_thickness(entry, measurement)
    if (given := measurement.thickness) is not None and np.ptp(given):
        raise entry.node["data"].error(
            "the data hold several thicknesses: make one experiment of each"
        )
    return thickness, measurement


def says(node: Node | None, word: str) -> bool:
    return node is not None and isinstance(node.value, str) and node.value.lower() == word


def read_computed(
    entry: Entry,
    label: str,
    section: Mixture,
    measurement: Measurement,
    reaction: str | None = None,
    disc: Disc | None = None,
    indicator: float = 0.0,
) -> Observed:
    """An experiment whose factor is that of a `Sample` with the last three arguments."""
    node, fractions = entry.node, entry.sample()
    given = node.infer("self_shielding", "computed")
    if not says(given, "computed"):
        raise given.error(f"the self-shielding of a {label} is always `computed`")
    if measurement.self_shielding is not None or measurement.self_shielding_uncertainty is not None:
        raise node["data"].error(
            "the data have a self_shielding column, but those factors are computed here: leave "
            "that column out"
        )
    quantities: dict[str, Quantity] = {}
    with given.blame():
        for nuclide in fractions:
            quantities |= _quantities(entry, nuclide, reaction)
    thickness, measurement = read_thickness(entry, measurement)
    temperature, measurement = read_temperature(entry, measurement)
    scale = read_energy_scale(entry)
    for nuclide in fractions:
        for name in error_names(nuclide, disc is not None):
            entry.variables.unit_normal(name, given)
    conditions = Conditions(tuple(fractions.items()), temperature, scale.value)
    sample = Sample(conditions, 1.0, thickness, reaction, disc, indicator)
    observable = ThickSample(label, section, sample)
    samples = observable.samples(measurement)[0]
    _check_count(node["data"], samples)
    check_thickness(entry, thickness, max(each.thickness for each in samples))
    return Observed(observable, measurement, energy_scale=scale, quantities=quantities)


def check_thickness(entry: Entry, value: Value, stated: float) -> None:
    """The product of the deck's `value` and the data's is in atoms/barn."""
    typical = entry.variables.marginal(value).mean if isinstance(value, str) else value
    if (most := typical * stated) > MAX_THICKNESS:
        raise (entry.node.get("thickness") or entry.node["data"]).error(
            f"{most:g} atoms/b is past the limit of {MAX_THICKNESS:g} for computed self-shielding: "
            "check the unit"
        )


def _quantities(entry: Entry, nuclide: str, reaction: str | None) -> Mapping[str, Quantity]:
    model, declared = entry.model, entry.variables.declared
    own = model.shielding_quantities(nuclide, declared)
    reactions = [Reaction(nuclide, name) for name in ("total", "capture" if reaction else "total")]
    return {**own, **model.quantities(reactions, declared)}


def _check_count(node: Node, samples: list[Sample]) -> None:
    if samples[0].disc and len({sample.thickness for sample in samples}) > 1:
        raise node.error("the data hold several thicknesses: make one experiment of each disc")
    if len(samples) > MAX_SAMPLES or len({each.conditions for each in samples}) > MAX_TEMPERATURES:
        raise node.error(
            f"past the limit of {MAX_SAMPLES} samples and {MAX_TEMPERATURES} temperatures in one "
            "experiment: give all the points of a sample the same thickness and temperature"
        )


def read_thickness(entry: Entry, measurement: Measurement) -> tuple[Value, Measurement]:
    """The deck's thickness, which replaces that of the data, or else a factor on the data's."""
    node, given = entry.node, measurement.thickness
    if given is not None and "thickness" not in node:
        if not (given > 0).all():
            raise node["data"].error("every point needs a thickness above zero")
        if "thickness_scale" not in node and (share := _thickness_error(node, measurement)):
            node.infer("thickness_scale", {"value": 1, "uncertainty": float(f"{share:.6g}")})
        scale = node.get("thickness_scale")
        return entry.value(scale, "", positive=True) if scale else 1.0, measurement
    thickness = node["thickness"]
    if "thickness_scale" in node:
        raise node["thickness_scale"].key_error(
            "'thickness_scale' multiplies the data's thicknesses: give 'thickness' a prior instead"
        )
    if given is not None and (given != given[0]).any():
        raise thickness.key_error(
            "the data hold several thicknesses: remove 'thickness', and use 'thickness_scale' "
            "for their uncertainty"
        )
    return entry.value(thickness, "atoms/b", positive=True), measurement._replace(thickness=None)


def _thickness_error(experiment: Node, measurement: Measurement) -> float:
    """The relative uncertainty that the data state for their one thickness, or else 0."""
    thickness, error = measurement.thickness, measurement.thickness_uncertainty
    if thickness is None or error is None or not error.any():
        return 0.0
    if np.ptp(thickness) or np.ptp(error):
        raise experiment["data"].error(
            "the data hold several thicknesses, each with an uncertainty of its own: make one "
            "experiment of each, or give `thickness_scale` if all of them err alike"
        )
    return float(error[0] / thickness[0])


def read_temperature(entry: Entry, measurement: Measurement) -> tuple[Value, Measurement]:
    """The deck's temperature, which replaces that of the data, or else the first of the data's."""
    node, given = entry.node, measurement.temperature
    if "temperature" in node:
        if given is not None and (given != given[0]).any():
            raise node["temperature"].key_error(
                "the data hold several temperatures: remove 'temperature', or make one experiment "
                "of each"
            )
        temperature = entry.value(node["temperature"], "K", positive=True)
        return temperature, measurement._replace(temperature=None)
    if given is None:
        raise node.key_error(
            f"{node.path}: the Doppler broadening counts here, and the data give "
            "no temperature: add the sample's, as in `temperature: 300 K`"
        )
    if not (given > 0).all():
        raise node["data"].error("every point needs a temperature above 0 K")
    return float(given[0]), measurement
