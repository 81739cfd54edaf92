"""The `urr` model: average cross sections in the unresolved resonance range."""

from collections.abc import Collection, Iterator, Mapping, Sequence

import numpy as np

from bmcfit.arrays import Array, IntArray
from bmcfit.deck.node import Node
from bmcfit.deck.variables import Quantity
from bmcfit.errors import InputError
from bmcfit.inference.problem import Stage
from bmcfit.models.base import OMITTED_SHARE, Model, NextTerm, Reaction, Scatter, Shielding
from bmcfit.models.urr.inputs import Inputs
from bmcfit.models.urr.kernels import KernelSum, Part
from bmcfit.models.urr.nucleus import COMPOUND_KEYS, FISSION_KEYS, Nucleus, fission_name
from bmcfit.models.urr.omitted_keys import with_levels, with_max_l
from bmcfit.models.urr.total import Total

OMITTED_STRENGTH = 1e-4
"""The strength function with which an omitted wave is judged: the black nucleus's."""
NEGLIGIBLE_WAVE = 5e-4
"""As a share of the total. Most of a weak wave is captured, so that is 1 or 2% of capture."""
HIGHEST_L = 3
LEVELS_SHARE = 0.02
"""The most by which the known levels may change a cross section that has a deck's own."""
_SCAN_STEP = 0.02
"""In ln E: the energy up to which the model holds is found to 2%."""


class UrrModel(Model):
    """The average R-matrix for the total, and Hauser-Feshbach theory for the partials.

    The modules for partial cross sections are imported only when a deck asks for one.
    """

    smooth = True
    has_resonances = True

    def __init__(self, nuclei: Sequence[Nucleus], has_scatter: bool = False) -> None:
        self.has_scatter = has_scatter
        self.nuclei = {nucleus.name: nucleus for nucleus in nuclei}
        self._highest: dict[str, float] = {}
        """The highest energy at which the deck uses each nuclide."""
        super().__init__({name: nucleus.target.awr for name, nucleus in self.nuclei.items()})

    def nucleus(self, nuclide: str) -> Nucleus:
        return self.nuclei[nuclide]

    def given(self, node: Node, declared: Collection[str]) -> Model:
        nuclei = [with_max_l(nucleus, node, declared) for nucleus in self.nuclei.values()]
        return UrrModel(nuclei, self.has_scatter)

    def for_use(
        self,
        node: Node,
        highest: Mapping[Reaction, float],
        shielded: Collection[str],
        has_run: bool,
    ) -> Model:
        nuclei, tops = [], {}
        for name, nucleus in self.nuclei.items():
            own = {each.name: high for each, high in highest.items() if each.nuclide == name}
            if name in shielded or own.keys() - {"total"}:
                tops[name] = max(own.values())
            nuclei.append(with_levels(nucleus, node, tops.get(name), own, has_run))
        model = UrrModel(nuclei, self.has_scatter)
        model._highest = tops
        return model

    def quantities(
        self, reactions: Collection[Reaction], declared: Collection[str]
    ) -> Mapping[str, Quantity]:
        named: dict[str, Quantity] = {}
        for nucleus, names in self._by_nucleus(reactions):
            quantities = nucleus.wave_quantities(declared)
            if partials := [name for name in names if name != "total"]:
                from bmcfit.models.urr.compound import compound_quantities

                quantities |= compound_quantities(nucleus, partials, declared)
            elif self.has_scatter:
                from bmcfit.models.urr.compound import scatter_quantities

                quantities |= scatter_quantities(nucleus, declared)
            _name(nucleus, quantities, named)
        return named

    def defaults(
        self, reactions: Collection[Reaction], values: Mapping[str, float]
    ) -> Sequence[str]:
        used = []
        units = {name: kind.unit for name, kind in COMPOUND_KEYS.items()} | {"radius": "fm"}
        for nucleus, names in self._by_nucleus(reactions):
            inputs, prefix = bind(nucleus, names, values, {}, self.has_scatter), nucleus.prefix
            unused = ("gamma_exponent",) if names == ["total"] else ()
            used += [
                f"{prefix}{name} = {value:.7g} {units.get(name, '')}".rstrip()
                for name, value in inputs.defaults.items()
                if name not in inputs and name not in unused
            ]
            if names != ["total"] and nucleus.max_l > 0 and "Gg1" not in inputs:
                used.append(f"{prefix}Gg1 = {prefix}Gg0")
            if nucleus.infers_max_l:
                used.append(f"{prefix}max_l = {nucleus.max_l}")
            if nucleus.has_tabulated_levels:
                listed = ", ".join(map(str, nucleus.levels or ()))
                used.append(f"{prefix}levels = [{listed}], from ENSDF")
        return used

    def thresholds(self, reaction: Reaction) -> Sequence[float]:
        return () if reaction.name == "total" else self.nuclei[reaction.nuclide].thresholds

    def check_energies(
        self, reaction: Reaction, low: float, high: float, values: Mapping[str, float]
    ) -> None:
        super().check_energies(reaction, low, high, values)
        nucleus = self.nuclei[reaction.nuclide]
        for number, level in enumerate(nucleus.levels or (), 1):
            if reaction.name == f"inelastic_{number}" and level.state is None:
                raise InputError(
                    f"{reaction.name} of {nucleus.name} needs the spin and parity of its level, "
                    f"{level}: give them under levels, or use inelastic"
                )
        limit = energy_limit(nucleus, values, high)
        if limit < high:
            wave = nucleus.max_l + 1
            advice = "".join(f"{each}, or " for each in _adding_waves([nucleus]))
            raise InputError(
                f"with max_l: {nucleus.max_l}, the model of {nucleus.name} holds up to "
                f"{limit / 1e3:.4g} keV, not {high / 1e3:.6g} keV: beyond, the l = {wave} wave "
                f"adds over {OMITTED_SHARE:.0%} to the total; {advice}keep to lower energies"
            )

    def partials(self, nuclide: str, names: Collection[str]) -> list[str]:
        """Elastic scattering is what these leave."""
        nucleus = self.nuclei[nuclide]
        has = {"capture": True, "fission": nucleus.fission, "inelastic": nucleus.levels}
        return [] if set(names) == {"total"} else [name for name in has if has[name]]

    def with_next_term(self, nuclides: Collection[str]) -> NextTerm:
        waves = sorted({self.nuclei[name].max_l + 1 for name in nuclides})
        term = f"the omitted l = {' or '.join(map(str, waves))} wave"
        nuclei = [with_next_wave(n) if n.name in nuclides else n for n in self.nuclei.values()]
        return NextTerm(
            UrrModel(nuclei),
            f"{term}, with a strength function of {OMITTED_STRENGTH:g},",
            _adding_waves([self.nuclei[name] for name in nuclides]),
        )

    def with_other_structure(self, nuclide: str, high: float) -> Sequence[NextTerm]:
        from bmcfit.models.urr.known_levels import corrected, line_to_paste, with_doubt

        nucleus, found = self.nuclei[nuclide], []
        names = [f"inelastic_{number}" for number in range(1, len(nucleus.thresholds) + 1)]
        if correction := corrected(nucleus, high):
            places = correction.places
            line = line_to_paste(nucleus, max(high, self._highest.get(nuclide, 0)))
            remedy = (
                f"in the model of {nuclide}, leave out levels, or write\n  {line}\n"
                "or if you mean your own levels, add\n  accept_levels: true"
            )
            renamed = {names[mine]: f"inelastic_{theirs + 1}" for mine, theirs in places.items()}
            term = f"the known levels, {correction.differences},"
            other, counterparts = UrrModel([correction.nucleus]), dict.fromkeys(names) | renamed
            found.append(
                NextTerm(other, term, (remedy,), LEVELS_SHARE, counterparts, nucleus.accept_levels)
            )
        if doubted := with_doubt(nucleus, high):
            levels = dict(zip(names, nucleus.levels or (), strict=True))
            unknown = [name for name, level in levels.items() if level.state is None]
            term = f"the doubt in the levels of unknown spin, from {levels[unknown[0]]} up,"
            remedy = "list levels with spins of your own"
            found.append(
                NextTerm(UrrModel([doubted]), term, (remedy,), counterparts=dict.fromkeys(unknown))
            )
        return found

    def stage(
        self,
        energies: Mapping[Reaction, Array],
        fixed: Mapping[str, float],
        free: Mapping[str, float],
    ) -> Stage:
        flat = np.concatenate([np.empty(0), *energies.values()])
        ends = np.cumsum([len(points) for points in energies.values()], dtype=int)
        rows = dict(zip(energies, np.split(np.arange(len(flat)), ends), strict=False))
        parts: list[Part] = []
        for nucleus, names in self._by_nucleus(energies):
            own = {name: rows[Reaction(nucleus.name, name)] for name in names}
            # Each nuclide's kernels see only its own quantities, so that others cost them nothing.
            mine = {name: mean for name, mean in free.items() if nucleus.takes(name)}
            inputs = np.flatnonzero([name in mine for name in free])
            found = _parts(bind(nucleus, names, fixed, mine), own, flat)
            parts += (part._replace(inputs=inputs) for part in found)
        return KernelSum(parts, len(free), len(flat))

    def scatter(self, reactions: Collection[Reaction], values: Mapping[str, float]) -> Scatter:
        from bmcfit.models.urr.scatter import ResonanceScatter

        inputs = {
            nucleus.name: bind(nucleus, names, values, {}, has_scatter=True)
            for nucleus, names in self._by_nucleus(reactions)
        }
        return ResonanceScatter(inputs, {r.nuclide for r in reactions if r.name != "total"})

    def shielding_quantities(
        self, nuclide: str, declared: Collection[str]
    ) -> Mapping[str, Quantity]:
        from bmcfit.models.urr.compound import shielding_quantities

        nucleus = self.nuclei[nuclide]
        return _name(nucleus, shielding_quantities(nucleus, declared), {})

    def shielding(
        self,
        nuclide: str,
        reactions: Sequence[str],
        values: Mapping[str, float],
        energies: Array,
        thicknesses: Array,
        temperature: float,
    ) -> Shielding:
        from bmcfit.models.urr.shielding import self_shielding

        inputs = bind(self.nuclei[nuclide], ["capture"], values, {})
        return self_shielding(inputs, reactions, energies, thicknesses, temperature)

    def _by_nucleus(self, reactions: Collection[Reaction]) -> Iterator[tuple[Nucleus, list[str]]]:
        for nuclide in dict.fromkeys(reaction.nuclide for reaction in reactions):
            names = (reaction.name for reaction in reactions if reaction.nuclide == nuclide)
            yield self.nuclei[nuclide], list(dict.fromkeys(names))


def _adding_waves(nuclei: Collection[Nucleus]) -> tuple[str, ...]:
    """How a deck adds the next wave to these, if it can."""
    short = [each for each in nuclei if each.max_l < HIGHEST_L]
    strengths = " or ".join(sorted({f"S{each.max_l + 1}" for each in short}))
    first = "" if all(each.infers_max_l for each in short) else "raise max_l and "
    return (f"{first}give {strengths}",) if short else ()


def _name(
    nucleus: Nucleus, quantities: Mapping[str, Quantity], named: dict[str, Quantity]
) -> dict[str, Quantity]:
    """Add to `named` those of a nuclide's quantities that the deck declares, by its names."""
    for name, kind in quantities.items():
        source = nucleus.source(name)
        if isinstance(source, str) and named.setdefault(source, kind).unit != kind.unit:
            raise InputError(f"{source} stands for two quantities with different units")
    return named


def bind(
    nucleus: Nucleus,
    reactions: list[str],
    fixed: Mapping[str, float],
    free: Mapping[str, float],
    has_scatter: bool = False,
) -> Inputs:
    """The nuclide's quantities, with the defaults that these reactions need."""
    inputs = Inputs(nucleus, fixed, free)
    if has_scatter or reactions != ["total"]:
        from bmcfit.models.urr.compound import add_defaults

        add_defaults(inputs)
    return inputs


def with_next_wave(nucleus: Nucleus) -> Nucleus:
    """The nucleus with one more partial wave, of a typical strength.

    A compound state that only this wave forms takes the fission channel of the nearest spin, of
    its own parity if there is one. With none, all that it absorbs would count as capture.
    """
    wave = nucleus.max_l + 1
    given = {**nucleus.given, f"S{wave}": OMITTED_STRENGTH, f"Rinf{wave}": 0.0}
    larger = nucleus._replace(max_l=wave, given=given)
    if not nucleus.fission or nucleus.target.ground is None:
        return larger
    from bmcfit.models.urr.channels import compound_states

    formed = compound_states(nucleus)
    new = [state for state in compound_states(larger) if state not in formed]
    for state in new:
        nearest = min(
            nucleus.fission,
            key=lambda other: (other.parity != state.parity, abs(other.spin - state.spin)),
        )
        for key in FISSION_KEYS:
            if fission_name(key, nearest) in given:
                given[fission_name(key, state)] = given[fission_name(key, nearest)]
    return larger._replace(fission=(*nucleus.fission, *new))


def energy_limit(
    nucleus: Nucleus, values: Mapping[str, float], high: float, share: float = OMITTED_SHARE
) -> float:
    """The energy, at most `high`, up to which the next wave adds under `share` to the total."""
    larger = with_next_wave(nucleus)
    # From far below, since at MeV energies a single wave's share passes through minima.
    energies = np.append(np.exp(np.arange(0, np.log(high), _SCAN_STEP)), high)
    kept, whole = (
        Total(Inputs(each, values, {}), energies).evaluate(np.empty((0, 1)))[:, 0]
        for each in (nucleus, larger)
    )
    beyond = ~(whole <= (1 + share) * kept)
    return float(energies[max(int(beyond.argmax()) - 1, 0)]) if beyond.any() else high


def _parts(inputs: Inputs, rows: Mapping[str, IntArray], energies: Array) -> Iterator[Part]:
    """The kernels of one nuclide. Elastic scattering is the total less all other reactions."""
    totals = [rows[name] for name in rows if name in ("total", "elastic") and len(rows[name])]
    if totals:
        joined = np.concatenate(totals)
        yield Part(Total(inputs, energies[joined]), joined)
    if partials := {name: rows[name] for name in rows if name != "total"}:
        from bmcfit.models.urr.partials import partial_parts

        yield from partial_parts(inputs, partials, energies)
