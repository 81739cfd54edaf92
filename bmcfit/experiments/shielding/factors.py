"""The samples' factors from the model's own quadrature, which is too slow for a sampler."""

from collections.abc import Mapping, Sequence

import numpy as np

from bmcfit.arrays import Array, gauss_legendre
from bmcfit.experiments.energy.scope import BoundModel, Value
from bmcfit.experiments.shielding.disc import Flights, flights, reaction_yield
from bmcfit.experiments.shielding.sample import Sample, energy_loss_name, error_name, error_names
from bmcfit.models.base import Model, Reaction, Shielding
from bmcfit.models.reactions import SUMS

ABSORPTION = SUMS["absorption"]
_ELASTIC_LOSS, _INELASTIC_LOSS = 0.01, 2.5
"""The multiple scattering is uncertain by these times the total and the inelastic cross section,
over the total. Tuned on Monte Carlo transport with and without energy loss in gold, to 300 keV."""
_NODES, _WEIGHTS = gauss_legendre(4)
"""Over the depth of an indicator."""


def reactions_needed(model: Model, nuclide: str, samples: Sequence[Sample]) -> list[str]:
    """Those of the nuclide whose R these samples need. In a disc, all absorption counts."""
    wanted = {name for s in samples for name in (ABSORPTION if s.disc else (s.reaction,))}
    return [name for name in model.partials(nuclide, ABSORPTION) if name in wanted]


class Factors:
    """Of samples of one material. A nuclide is computed again only if its own inputs change."""

    def __init__(self, bound: BoundModel, samples: Sequence[Sample]) -> None:
        self._bound, self.samples, self.conditions = bound, samples, samples[0].conditions
        model, declared = bound.model, {*bound.fixed, *bound.names}
        self._fractions = dict(self.conditions.fractions)
        self._reactions = {n: reactions_needed(model, n, samples) for n in self._fractions}
        self._has_disc = any(sample.disc for sample in samples)
        self._inputs: dict[str, list[str]] = {}
        for nuclide, names in self._reactions.items():
            reactions = [Reaction(nuclide, name) for name in ("total", *names)]
            used = {
                *model.quantities(reactions, declared),
                *model.shielding_quantities(nuclide, declared),
            }
            self._inputs[nuclide] = [name for name in bound.free if name in used]
        self._known: dict[tuple[object, ...], Shielding] = {}

    @property
    def variables(self) -> list[str]:
        """Those on which all the factors depend. A sample's thickness may be one more."""
        names = [name for inputs in self._inputs.values() for name in inputs]
        names += [name for each in self._fractions for name in error_names(each, self._has_disc)]
        conditions = self.conditions.temperature, self.conditions.energy_scale
        return [*dict.fromkeys(names + [each for each in conditions if isinstance(each, str)])]

    def __call__(self, values: Array, energies: Array) -> Array:
        """ln of each factor (samples, energies), at the variables (d,) and stated energies."""
        named = dict(zip(self._bound.names, values.tolist(), strict=True))

        def number(value: Value) -> float:
            return named[value] if isinstance(value, str) else value

        energies = energies * number(self.conditions.energy_scale)
        depths = [sample.thickness * number(sample.thickness_scale) for sample in self.samples]
        dilute = self._dilute(named, energies) if any(self._reactions.values()) else {}
        # In whole barns, so that a small step in the variables keeps the same paths.
        least_total = max(int(np.nan_to_num(_summed(dilute, "total").min())), 1)
        rules = [
            sample.disc and flights(sample.disc, depth, least_total)
            for sample, depth in zip(self.samples, depths, strict=True)
        ]
        paths = [
            rule.knots if rule else _paths(depth, sample.indicator)
            for sample, rule, depth in zip(self.samples, rules, depths, strict=True)
        ]
        distinct, places = np.unique(np.concatenate(paths), return_inverse=True)
        log_factor = np.zeros((len(energies), len(distinct)))
        log_ratios: dict[Reaction, Array] = {}
        temperature = number(self.conditions.temperature)
        for nuclide, fraction in self._fractions.items():
            own = self._shielding(nuclide, named, energies, fraction * distinct, temperature)
            deviation = named[error_name(nuclide)]
            log_factor += own.log_transmission * np.exp(deviation * own.error)
            error = np.exp(deviation * own.ratio_error)
            log_ratios |= {Reaction(nuclide, r): x * error for r, x in own.log_ratios.items()}
        columns = np.split(places, np.cumsum([len(each) for each in paths]))
        multiple = self._energy_loss(named, dilute) if self._has_disc else 1.0
        return np.array(
            [
                _combined(
                    sample,
                    depth,
                    rule,
                    log_factor[:, own],
                    {reaction: ratio[:, own] for reaction, ratio in log_ratios.items()},
                    dilute,
                    multiple,
                )
                for sample, depth, rule, own in zip(
                    self.samples, depths, rules, columns, strict=False
                )
            ]
        )

    def _energy_loss(self, named: Mapping[str, float], dilute: Mapping[Reaction, Array]) -> Array:
        """(energies,) a factor on the multiple scattering, for the energy that scattering takes."""
        shift = sum(
            named[energy_loss_name(each.nuclide)] * share * section
            for name, share in (("total", _ELASTIC_LOSS), ("inelastic", _INELASTIC_LOSS))
            for each, section in dilute.items()
            if each.name == name
        )
        return np.asarray(np.exp(shift / _summed(dilute, "total")))

    def _shielding(
        self,
        nuclide: str,
        named: Mapping[str, float],
        energies: Array,
        thicknesses: Array,
        temperature: float,
    ) -> Shielding:
        inputs = [named[name] for name in self._inputs[nuclide]]
        key = (nuclide, *inputs, energies.tobytes(), thicknesses.tobytes(), temperature)
        if key not in self._known:
            bound, reactions = self._bound, self._reactions[nuclide]
            values = bound.fixed | {name: named[name] for name in bound.free}
            self._known[key] = bound.model.shielding(
                nuclide, reactions, values, energies, thicknesses, temperature
            )
        return self._known[key]

    def _dilute(self, named: Mapping[str, float], energies: Array) -> dict[Reaction, Array]:
        """The cross sections that R and Fc need, in barn per atom of the sample."""
        bound = self._bound
        reactions = [
            Reaction(n, name) for n, own in self._reactions.items() for name in ("total", *own)
        ]
        if self._has_disc:
            inelastic = (
                n for n in self._fractions if "inelastic" in bound.model.partials(n, ["inelastic"])
            )
            reactions += [Reaction(nuclide, "inelastic") for nuclide in inelastic]
        stage = bound.model.stage(dict.fromkeys(reactions, energies), bound.fixed, bound.free)
        outputs = stage(np.array([named[name] for name in bound.free]).reshape(-1, 1))
        pairs = zip(reactions, outputs.reshape(len(reactions), -1), strict=True)
        return {each: self._fractions[each.nuclide] * section for each, section in pairs}


def _paths(thickness: float, indicator: float) -> Array:
    """To the depths in an indicator, behind the sample and then without it. Or the sample's own."""
    depths = indicator * _NODES
    return np.append(thickness + depths, depths) if indicator else np.array([thickness])


def _combined(
    sample: Sample,
    thickness: float,
    rule: Flights | None,
    log_factor: Array,
    log_ratios: Mapping[Reaction, Array],
    dilute: Mapping[Reaction, Array],
    multiple: Array | float,
) -> Array:
    """ln of one sample's factor (energies,), from ln F and ln R (energies, its paths)."""
    reaction = sample.reaction
    if reaction is None:
        return log_factor[:, 0]

    def shielded(*names: str) -> Array:
        """Σ σ R along the paths."""
        parts = (
            dilute[each][:, None] * np.exp(ratio @ rule.interpolation.T if rule else ratio)
            for each, ratio in log_ratios.items()
            if each.name in names
        )
        return np.asarray(sum(parts))

    total = _summed(dilute, "total")
    if sample.indicator:
        depths = np.tile(sample.indicator * _NODES, 2)
        counts = shielded(reaction) * np.exp(log_factor - np.outer(total, depths))
        behind, without = (half @ _WEIGHTS for half in np.hsplit(counts, 2))
        return np.asarray(np.log(behind / without))
    if rule is None:
        return np.asarray(
            log_factor[:, 0] + np.log(shielded(reaction)[:, 0] / _summed(dilute, reaction))
        )
    wanted, absorption = shielded(reaction), shielded(*ABSORPTION)
    found = reaction_yield(rule, total, log_factor, wanted, absorption, multiple)
    return np.asarray(np.log(found / (thickness * _summed(dilute, reaction))))


def _summed(dilute: Mapping[Reaction, Array], name: str) -> Array:
    return np.asarray(sum(section for each, section in dilute.items() if each.name == name))
