"""A deck's model, priors and predictions, from an evaluation's unresolved range."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from bmcfit.errors import InputError
from bmcfit.experiments.energy.scope import BoundModel
from bmcfit.formats.endf.covariances import Span
from bmcfit.formats.endf.curves import (
    CAPTURE,
    FISSION,
    INELASTIC,
    LEVEL_ZERO,
    NAMES,
    TOTAL,
    read_curves,
)
from bmcfit.formats.endf.tape import Material
from bmcfit.formats.endf.unresolved import read_unresolved
from bmcfit.models.base import Reaction
from bmcfit.models.nuclides import SpinParity, look_up, standard_name, states
from bmcfit.models.urr.channels import compound_states, multiplicity
from bmcfit.models.urr.compound import constant_defaults
from bmcfit.models.urr.endf_mapping import (
    energies_within,
    evaluated,
    from_endf,
    nuclide_of,
    only_one,
    scattering_radius_line,
)
from bmcfit.models.urr.level_density import density, s_wave_density, solve_level_density
from bmcfit.models.urr.model import HIGHEST_L, NEGLIGIBLE_WAVE, OMITTED_STRENGTH, energy_limit
from bmcfit.models.urr.nucleus import Level, Nucleus, same_level
from bmcfit.models.urr.reader import MAX_LEVELS
from bmcfit.models.urr.widths import centre_of_mass
from bmcfit.workflow.starter.text import MARK, commented, in_kev

_STRENGTH_WIDTHS = ("20%", "40%", "60%", "60%")
_LARGE_DEVIATION = 0.15


def choose_material(materials: Sequence[Material], nuclide: str | None) -> Material:
    """The tape's material for this nuclide, or its only one, with MF2 and MF3 parsed."""
    names = [nuclide_of(each) or f"ZA = {int(each.header['ZA'])}" for each in materials]
    wanted = standard_name(nuclide) if nuclide else names[0]
    if wanted not in names or (not nuclide and len(set(names)) > 1):
        raise materials[0].error(f"it holds {', '.join(names)}: choose one with --nuclide")
    found = [each for each, name in zip(materials, names, strict=True) if name == wanted]
    return only_one(found).parsed(2, 3)


class StartingNuclide:
    """What a tape says of the model's quantities, with what it lacks filled in."""

    def __init__(
        self, name: str | None, span: Span | None, material: Material | None, ripl: Path | None
    ) -> None:
        if material is None:
            raise InputError("give a tape with --endf")
        self._material = material
        self._ranges = ranges = read_unresolved(material)
        self.span = span or Span(ranges[0].low, ranges[-1].high)
        """The energies to fit."""
        if not 0 < self.span.low < self.span.high:
            raise InputError(
                f"[{in_kev(self.span.low)}, {in_kev(self.span.high)}] is no range of energies"
            )
        name = nuclide_of(material)
        if name is None:
            kind = "isomer" if material.header["LISO"] else "nuclide"
            cause = (
                f"the mass table has no such {kind} as this, with ZA = {int(material.header['ZA'])}"
            )
            raise material.error(cause, material.line(1, 451))
        target, spin = look_up(name), ranges[0].target_spin
        self._parity_known = target.ground is not None and target.ground.spin == spin
        ground = target.ground if self._parity_known and target.ground else SpinParity(spin, 1)
        nucleus = Nucleus(name, target._replace(ground=ground), HIGHEST_L)
        levels = dict(self._levels(nucleus))
        self._known_levels = [level for level, known in levels.items() if known]
        self.nucleus = nucleus._replace(levels=tuple(levels))
        self._averages = from_endf(ranges[0], self.nucleus)
        self._channel_radius = self._averages.channel_radius or nucleus.default_radius
        self._scattering_radius, radius_slope = scattering_radius_line(ranges)
        self._distant_slope = -radius_slope / self._channel_radius
        """Of R∞ for s waves, in 1/MeV, by R′ = a (1 − R∞)."""
        self.nucleus = self.nucleus._replace(max_l=self._waves_needed())
        self._compound = constant_defaults(self.nucleus)
        capture = material.files.get(3, {}).get(CAPTURE, {"QM": 0.0})
        # Some evaluations of isomers leave the isomer's energy out of this Q value.
        self._binding_from_tape = float(capture["QM"]) > 0 and not target.isomer
        if self._binding_from_tape:
            self._compound["binding_energy"] = float(capture["QM"])
        if self._compound.get("binding_energy", 0) <= self._compound["pairing_energy"]:
            raise material.error("it gives no usable Q value for capture (MF3/MT102)")

    @property
    def reactions(self) -> list[str]:
        """What the model can calculate."""
        inelastic = ["inelastic"] if self.nucleus.levels else []
        return ["total", "elastic", "capture", *inelastic, *(["fission"] if self._fissions else [])]

    def add_wave(self) -> bool:
        """Raise `max_l` by one, and say whether that was possible."""
        if self.nucleus.max_l == HIGHEST_L:
            return False
        self.nucleus = self.nucleus._replace(max_l=self.nucleus.max_l + 1)
        return True

    def guesses(self) -> Iterator[str]:
        """What was assumed that can change the answer."""
        if not self._parity_known:
            yield f"the target's parity is not known: {self.nucleus.ground} is assumed"
        levels = zip(self.nucleus.levels or (), self.nucleus.thresholds, strict=True)
        opening = [level for level, threshold in levels if threshold < self.span.high]
        if guessed := [level for level in opening if level not in self._known_levels]:
            listed = ", ".join(f"{level.state} at {in_kev(level.energy)}" for level in guessed)
            yield f"a tape has no spins of levels, so check those assumed: {listed}"
        excitation = self.nucleus.target.excitation
        if excitation and not any(level.energy < 0 for level in opening):
            yield (
                "the tape has no scattering to the levels below this isomer: add them to the "
                f"deck, from its ground state at {in_kev(-excitation)}"
            )
        spin = self.nucleus.ground.spin
        for ladder in self._ranges[0].ladders:
            if not multiplicity(spin, ladder.wave, ladder.spin):
                yield (
                    f"the tape's resonances with l = {ladder.wave} and J = {ladder.spin:g} are "
                    f"left out, since a target of spin {spin:g} cannot form them"
                )
        if len(opening) == len(self.nucleus.thresholds) and self._may_lack_levels():
            last = f"above {in_kev(opening[-1].energy)}" if opening else "at all"
            yield (
                f"the tape has no level {last}: add to the deck any that opens "
                f"below {in_kev(self.span.high)}, or capture will be too high"
            )

    def comparison(self, bound: BoundModel) -> str:
        """How far the model at the priors' means is from the tape's own cross sections."""
        energies = energies_within(self._ranges[0].low, self._ranges[-1].high)
        own = evaluated(self._material, energies)
        numbers = [TOTAL, CAPTURE, *([FISSION] if self._fissions else [])]
        numbers = [mt for mt in numbers if mt in own and (own[mt] > 0).all()]
        wanted = {Reaction(self.nucleus.name, NAMES[mt]): energies for mt in numbers}
        found = bound.model.stage(wanted, bound.fixed | bound.free, {})(np.empty((0, 1)))
        rows = zip(numbers, found.reshape(len(numbers), len(energies)), strict=True)
        errors = {NAMES[mt]: np.abs(row / own[mt] - 1).max() for mt, row in rows}
        listed = ", ".join(f"{name} {error:.1%}" for name, error in errors.items()) or "unknown"
        if max(errors.values(), default=1) < _LARGE_DEVIATION:
            return f"The prior's cross sections are off the tape's by at most: {listed}"
        return f"Warning: check the priors, whose cross sections are far off the tape's: {listed}"

    def model_lines(self, prefix: str) -> Iterator[str]:
        """The nuclide's keys of the model. `prefix` goes before its parameters' names."""
        nucleus, pairing = self.nucleus, self._compound["pairing_energy"]
        if self._parity_known:
            yield commented(f"target: {nucleus.name}", f"{nucleus.ground}, from NUBASE2020")
        else:
            target = f"target: {{name: {nucleus.name}, spin_parity: {nucleus.ground}}}"
            yield commented(target, f"the tape's spin; parity {MARK}")
        yield f"max_l: {nucleus.max_l}"
        source = "capture's Q value" if self._binding_from_tape else f"{MARK}: from NUBASE2020"
        if nucleus.target.isomer:
            source = "from NUBASE2020, with the isomer's energy"
        yield commented(f"binding_energy: {self._compound['binding_energy'] / 1e6:.6g} MeV", source)
        source = f"{MARK}: 12/sqrt(A) MeV for each even Z or N"
        yield commented(f"pairing_energy: {pairing / 1e6:.3g} MeV", source)
        source = "energies from the inelastic Q values"
        if nucleus.target.isomer:
            source += ", counted from the isomer"
        yield commented("levels:" + ("" if nucleus.levels else " []"), source)
        for level in nucleus.levels or ():
            entry = f"  - [{in_kev(level.energy)}, {level.state}]"
            known = level in self._known_levels
            source = "from NUBASE2020" if known else f"{MARK}: a rotational band"
            yield commented(entry, f"spin and parity {source}")
        if self._fissions:
            yield "fission:"
        for state, (_, dof) in self._fissions.items():
            yield f"  - {{spin_parity: {state}, width: {prefix}{_width_name(state)}, dof: {dof:g}}}"

    def parameter_lines(self, prefix: str) -> Iterator[str]:
        """Its priors and constants, with `prefix` before each name."""
        averages, radius = self._averages, self._averages.channel_radius
        yield f"# Values are medians over the tape's range. Every uncertainty is {MARK}."
        for wave, value in enumerate(self._strengths(self.nucleus.max_l)):
            line = _prior(f"{prefix}S{wave}", f"{1e4 * value:.4g}e-4", _STRENGTH_WIDTHS[wave])
            yield line if self._has_wave(wave) else commented(line, f"{MARK}: not on the tape")
        yield f"{prefix}scattering_radius: {{value: {self._scattering_radius:.5g} fm, uncertainty: 5%}}"
        if self._distant_slope:
            line = f"{prefix}Rinf0_slope: {{value: {self._distant_slope:.4g}, uncertainty: 50%}}"
            yield commented(line, "1/MeV: a line through the tape's radii")
        if self.nucleus.max_l > 0:
            yield commented(
                f"{prefix}Rinf1: {{value: 0, uncertainty: 0.15}}", f"{MARK}: not on any tape"
            )
        if radius is not None:
            yield commented(
                f"{prefix}radius: {radius:.5g} fm", "the channel radius of these strengths"
            )
        spacings = self._spacings()
        yield commented(
            f"{prefix}D0: {spacings[0]:.5g} eV", "fixed: cross sections see only width/D0"
        )
        for parity, width in enumerate(averages.capture_widths):
            yield _prior(f"{prefix}Gg{parity}", f"{1e3 * width:.4g} meV", ("15%", "25%")[parity])
        for (state, (share, _)), spacing in zip(self._fissions.items(), spacings[1:], strict=True):
            line = _prior(prefix + _width_name(state), f"{share * spacing:.4g} eV", "40%")
            yield line if state in averages.fission else commented(line, f"{MARK}: as the others")

    @property
    def _fissions(self) -> dict[SpinParity, tuple[float, float]]:
        """Γf/D and ν by state. States that only an added wave forms get the others' medians."""
        known = self._averages.fission
        if not known:
            return {}
        share, dof = np.median(list(known.values()), axis=0).tolist()
        listed = compound_states(self.nucleus._replace(max_l=len(self._averages.strengths) - 1))
        states = (s for s in compound_states(self.nucleus) if s in known or s not in listed)
        return {state: known.get(state, (share, dof)) for state in states}

    def _spacings(self) -> list[float]:
        """At zero energy: D0, then D of each fission channel's state."""
        nucleus, spacing = self.nucleus, self._averages.spacing
        start = np.array([self._compound["binding_energy"] - self._compound["pairing_energy"]])
        bottom = start + centre_of_mass(nucleus.target.awr, np.array([self._ranges[0].low]))
        parameter = np.array([solve_level_density(nucleus, bottom[0], spacing)])
        scale = spacing * s_wave_density(nucleus, parameter, bottom).value[0]
        spins = np.array([state.spin for state in self._fissions])
        densities = [*s_wave_density(nucleus, parameter, start).value]
        return [
            scale / each for each in (*densities, *density(nucleus, spins, parameter, start)[0])
        ]

    def _has_wave(self, wave: int) -> bool:
        return wave < len(self._averages.strengths) and self._averages.strengths[wave] > 0

    def _strengths(self, max_l: int) -> list[float]:
        known = self._averages.strengths
        return [known[w] if self._has_wave(w) else OMITTED_STRENGTH for w in range(max_l + 1)]

    def _waves_needed(self) -> int:
        """The tape's highest l, or more if the next wave matters at the top of the range."""
        high = self.span.high
        values = {f"S{wave}": value for wave, value in enumerate(self._strengths(HIGHEST_L))}
        values |= {"scattering_radius": self._scattering_radius, "radius": self._channel_radius}
        values["Rinf0_slope"] = self._distant_slope
        for max_l in range(min(len(self._averages.strengths) - 1, HIGHEST_L), HIGHEST_L):
            nucleus = self.nucleus._replace(max_l=max_l)
            if energy_limit(nucleus, values, high, NEGLIGIBLE_WAVE) >= high:
                return max_l
        return HIGHEST_L

    def _may_lack_levels(self) -> bool:
        """Whether the tape has inelastic scattering in the range, and so could have more levels."""
        inelastic = read_curves(self._material).get(INELASTIC)
        return bool(self.nucleus.levels) or bool(inelastic and inelastic.at(self.span.high, "left"))

    def _levels(self, nucleus: Nucleus) -> Iterator[tuple[Level, bool]]:
        """Those that open in the range, and the next, each with whether its spin is known.

        The mass table has the spins of long-lived states. Others get the ground state's band.
        """
        target, sections = nucleus.target, self._material.files.get(3, {})
        known = list(states(target.mass_number, target.charge).values())
        spin, parity = (known[0].ground if target.isomer else None) or nucleus.ground
        step = 2 if spin == 0 and target.mass_number % 2 == 0 else 1
        previous = -np.inf
        for mt in range(LEVEL_ZERO + 1, LEVEL_ZERO + MAX_LEVELS + 1):
            if mt not in sections or previous > self.span.high:
                return
            energy = -float(sections[mt]["QI"])
            if energy < previous or energy == 0 or (energy < 0 and not target.isomer):
                raise self._material.error(
                    f"by its Q value, MT{mt} is a level below the one before it, or no excited one",
                    self._material.line(3, mt, 1),
                )
            previous = energy
            matches = (s for s in known if same_level(s.excitation - target.excitation, energy))
            state = next((each.ground for each in matches), None)
            if state is None:
                spin += step
            yield Level(energy, state or SpinParity(spin, parity)), state is not None


def _prior(name: str, value: str, width: str) -> str:
    return f"{name}: {{distribution: lognormal, value: {value}, uncertainty: {width}}}"


def _width_name(state: SpinParity) -> str:
    """Gf_3p for 3+, and Gf_1_2m for 1/2-."""
    return "Gf_" + str(state).replace("/", "_").replace("+", "p").replace("-", "m")
