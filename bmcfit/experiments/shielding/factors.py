"""The samples' factors from the model's own quadrature, which is too slow for a sampler."""

from collections.abc import Mapping, Sequence

import numpy as np

from bmcfit.arrays import Array
from bmcfit.experiments.energy.scope import BoundModel, Value
from bmcfit.experiments.shielding.disc import Flights, flights, reaction_yield
from bmcfit.experiments.shielding.sample import Sample, error_name
from bmcfit.models.base import Model, Reaction, Shielding

ABSORPTION = ("capture", "fission")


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
        names += [error_name(nuclide) for nuclide in self._fractions]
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
        paths = [rule.knots if rule else [depth] for rule, depth in zip(rules, depths, strict=True)]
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
        return np.array(
            [
                _combined(
                    sample.reaction,
                    depth,
                    rule,
                    log_factor[:, own],
                    {reaction: ratio[:, own] for reaction, ratio in log_ratios.items()},
                    dilute,
                )
                for sample, depth, rule, own in zip(
                    self.samples, depths, rules, columns, strict=False
                )
            ]
        )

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
        stage = bound.model.stage(dict.fromkeys(reactions, energies), bound.fixed, bound.free)
        outputs = stage(np.array([named[name] for name in bound.free]).reshape(-1, 1))
        pairs = zip(reactions, outputs.reshape(len(reactions), -1), strict=True)
        return {each: self._fractions[each.nuclide] * section for each, section in pairs}


def _combined(
    reaction: str | None,
    thickness: float,
    rule: Flights | None,
    log_factor: Array,
    log_ratios: Mapping[Reaction, Array],
    dilute: Mapping[Reaction, Array],
) -> Array:
    """ln of one sample's factor (energies,), from ln F and ln R (energies, its paths)."""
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

    if rule is None:
        return np.asarray(
            log_factor[:, 0] + np.log(shielded(reaction)[:, 0] / _summed(dilute, reaction))
        )
    total = _summed(dilute, "total")
    found = reaction_yield(rule, total, log_factor, shielded(reaction), shielded(*ABSORPTION))
    return np.asarray(np.log(found / (thickness * _summed(dilute, reaction))))


def _summed(dilute: Mapping[Reaction, Array], name: str) -> Array:
    return np.asarray(sum(section for each, section in dilute.items() if each.name == name))
