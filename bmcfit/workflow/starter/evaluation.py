"""One nuclide of a first deck: its model and its priors, with or without a tape."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from bmcfit.errors import InputError
from bmcfit.experiments.energy.scope import BoundModel
from bmcfit.formats.endf.covariances import Span
from bmcfit.formats.endf.curves import (
    CAPTURE,
    FISSION,
    NAMES,
    TOTAL,
)
from bmcfit.formats.endf.resolved import read_resolved
from bmcfit.formats.endf.tape import Material
from bmcfit.formats.endf.unresolved import Unresolved, read_unresolved
from bmcfit.models.base import Reaction
from bmcfit.models.nuclides import SpinParity, Target, look_up, standard_name
from bmcfit.models.tapes import nuclide_of, only_one
from bmcfit.models.urr.channels import multiplicity
from bmcfit.models.urr.compound import constant_defaults
from bmcfit.models.urr.endf_mapping import (
    energies_within,
    evaluated,
    from_endf,
    scattering_radius_line,
)
from bmcfit.models.urr.level_table import tabulated_scheme
from bmcfit.models.urr.model import HIGHEST_L, NEGLIGIBLE_WAVE, energy_limit
from bmcfit.models.urr.nucleus import Nucleus
from bmcfit.workflow.starter.estimate import Estimate
from bmcfit.workflow.starter.fission import (
    SHARED_CORRELATION,
    SHARED_WIDTHS,
    FissionChannel,
    tape_channels,
    typical_channels,
)
from bmcfit.workflow.starter.levels import starting_levels
from bmcfit.workflow.starter.mass_trends import (
    LIGHTEST,
    LIGHTEST_FISSILE,
    distant_level_std,
    fission_barrier,
)
from bmcfit.workflow.starter.priors import Priors
from bmcfit.workflow.starter.text import MARK, as_energy, commented

_FEWEST_RESONANCES = 10
"""Of s waves in the whole range. The mean of their widths then scatters by 45%."""
_LEAST_EXCITATION = 1e6
"""eV. A compound nucleus below this, beyond its pairing energy, has next to no levels."""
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
    """What a tape and RIPL say of the model's quantities, with what they lack filled in."""

    def __init__(
        self, name: str | None, span: Span | None, material: Material | None, ripl: Path | None
    ) -> None:
        self._material = material
        self._ranges = ranges = read_unresolved(material, required=False) if material else []
        self.span = _span(span, material, ranges)
        """The energies to fit."""
        name = _name(name, material)
        target = look_up(name)
        ground, self._spin_doubt = _ground(target, material, ranges)
        nucleus = Nucleus(name, target._replace(ground=ground), HIGHEST_L)
        self._levels = starting_levels(nucleus, self.span.high, material, ripl)
        self.nucleus = self._levels.nucleus

        self._compound = constant_defaults(self.nucleus)
        capture = (material.files if material else {}).get(3, {}).get(CAPTURE, {"QM": 0.0})
        # Some evaluations of isomers leave the isomer's energy out of this Q value.
        self._binding_from_tape = float(capture["QM"]) > 0 and not target.isomer
        if self._binding_from_tape:
            self._compound["binding_energy"] = float(capture["QM"])
        binding = self._compound.get("binding_energy", 0)
        self._excitation = binding - self._compound["pairing_energy"]
        if self._excitation <= 0 and material:
            raise material.error("it gives no usable Q value for capture (MF3/MT102)")
        if not ranges and (target.mass_number < LIGHTEST or self._excitation < _LEAST_EXCITATION):
            raise InputError(f"{name} has too few resonances at any energy for a model of averages")
        self._barrier = fission_barrier(target.charge or 0, binding, self.span.high)

        self._averages = from_endf(ranges[0], self.nucleus) if ranges else None
        self._own_radius = self._averages.channel_radius if self._averages else None
        self._channel_radius = self._own_radius or nucleus.default_radius
        radius_slope = scattering_radius_line(ranges)[1] if ranges else 0.0
        self._distant_slope = -radius_slope / self._channel_radius
        """Of R∞ for s waves, in 1/MeV, by R′ = a (1 − R∞)."""
        self._priors = Priors(self.nucleus, self._excitation, self._channel_radius)
        if ripl:
            self._priors.take_ripl(ripl)
        if material:
            self._priors.take_resolved(material)
        if self._averages:
            self._priors.take_unresolved(ranges, self._averages)
        elif sparse := self._too_few_resonances():
            raise InputError(f"{sparse}: choose a wider range")
        self.nucleus = self.nucleus._replace(max_l=self._waves_needed())

    @property
    def data_span(self) -> Span:
        """The part of `span` in which measured averages can be taken for the model's."""
        lowest = float(f"{_FEWEST_RESONANCES * self._priors['D0'].value:.1g}")
        return Span(min(max(self.span.low, lowest), self.span.high), self.span.high)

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
        if self._spin_doubt:
            ground = f"{self.nucleus.ground} is assumed ({self._spin_doubt})"
            yield f"the target's spin or parity is not known: {ground}"
        if sparse := self._too_few_resonances():
            yield sparse
        yield from self._levels.warnings
        spin = self.nucleus.ground.spin
        for ladder in self._ranges[0].ladders if self._ranges else ():
            if not multiplicity(spin, ladder.wave, ladder.spin):
                yield (
                    f"the tape's resonances with l = {ladder.wave} and J = {ladder.spin:g} are "
                    f"left out, since a target of spin {spin:g} cannot form them"
                )

    def comparison(self, bound: BoundModel) -> str:
        """How far the model at the priors' means is from the tape's own cross sections."""
        if self._material is None or not self._ranges:
            return f"The deck says where each prior of {self.nucleus.name} is from"
        energies = energies_within(self._ranges[0].low, self._ranges[-1].high)
        own = evaluated(self._material, energies)
        numbers = [TOTAL, CAPTURE, *([FISSION] if self._fissions else [])]
        numbers = [mt for mt in numbers if mt in own and (own[mt] > 0).all()]
        wanted = {Reaction(self.nucleus.name, NAMES[mt]): energies for mt in numbers}
        found = bound.model.stage(wanted, bound.fixed | bound.free, {})(np.empty((0, 1)))
        rows = zip(numbers, found.reshape(len(numbers), len(energies)), strict=True)
        errors = {NAMES[mt]: np.abs(row / own[mt] - 1).max() for mt, row in rows}
        listed = ", ".join(f"{name} {error:.1%}" for name, error in errors.items()) or "unknown"
        if max(errors.values(), default=1) < _LARGE_DEVIATION + self._priors.measured_spread:
            return f"The prior's cross sections are off the tape's by at most: {listed}"
        return f"Warning: check the priors, whose cross sections are far off the tape's: {listed}"

    def model_lines(self, prefix: str) -> Iterator[str]:
        """The nuclide's keys of the model. `prefix` goes before its parameters' names."""
        nucleus, pairing = self.nucleus, self._compound["pairing_energy"]
        if not self._spin_doubt:
            yield commented(f"target: {nucleus.name}", f"{nucleus.ground}, from NUBASE2020")
        else:
            target = f"target: {{name: {nucleus.name}, spin_parity: {nucleus.ground}}}"
            yield commented(target, f"{MARK}: {self._spin_doubt}")
        yield f"max_l: {nucleus.max_l}"
        source = "capture's Q value" if self._binding_from_tape else "from NUBASE2020"
        if nucleus.target.isomer:
            source = "from NUBASE2020, with the isomer's energy"
        yield commented(f"binding_energy: {self._compound['binding_energy'] / 1e6:.6g} MeV", source)
        source = f"{MARK}: 12/sqrt(A) MeV for each even Z or N"
        yield commented(f"pairing_energy: {pairing / 1e6:.3g} MeV", source)
        yield from self._levels.lines
        if self._fissions:
            yield "fission:"
        elif (nucleus.target.charge or 0) >= LIGHTEST_FISSILE:
            yield "# No fission: this far below its barrier, it is about 1% of capture or less."
        for state, parameter, _, keys in self._fissions:
            yield f"  - {{spin_parity: {state}, width: {prefix}{parameter}, {keys}}}"

    def parameter_lines(self, prefix: str) -> Iterator[str]:
        """Its priors and constants, with `prefix` before each name."""
        priors, max_l = self._priors, self.nucleus.max_l
        yield from (f"# {remark}." for remark in priors.remarks)
        for wave in range(max_l + 1):
            yield _lognormal(f"{prefix}S{wave}", priors[f"S{wave}"], 1e-4, "e-4")
        value, uncertainty, source = priors["scattering_radius"]
        prior = f"{{value: {value:.4g} fm, uncertainty: {uncertainty:.0%}}}"
        yield commented(f"{prefix}scattering_radius: {prior}", source)
        if self._distant_slope:
            line = f"{prefix}Rinf0_slope: {{value: {self._distant_slope:.4g}, uncertainty: 50%}}"
            yield commented(line, f"1/MeV: a line through the tape's radii; width {MARK}")
        if max_l > 0:
            std = distant_level_std(self.nucleus.target.mass_number)
            yield commented(f"{prefix}Rinf1: {{value: 0, uncertainty: {std}}}", MARK)
        if self._own_radius is not None:
            line = f"{prefix}radius: {self._own_radius:.5g} fm"
            yield commented(line, "the tape's channel radius, for which these strengths are")
        yield _lognormal(f"{prefix}D0", priors["D0"], 1, " eV")
        for name in ("Gg0", "Gg1")[: max_l + 1]:
            yield _lognormal(prefix + name, priors[name], 1e-3, " meV")
        for name, width in {each.parameter: each.width for each in self._fissions}.items():
            yield _lognormal(prefix + name, width, 1e-3, " meV")

    def correlation_lines(self, prefix: str) -> Iterator[str]:
        """Its entries under the deck's `correlations`."""
        if {each.parameter for each in self._fissions} == set(SHARED_WIDTHS):
            names = ", ".join(prefix + name for name in SHARED_WIDTHS)
            yield commented(f"- [{names}, {SHARED_CORRELATION}]", f"{MARK}: they share a barrier")

    @property
    def _fissions(self) -> list[FissionChannel]:
        spacing = self._priors["D0"].value
        if self._averages and self._averages.fission:
            return list(tape_channels(self.nucleus, self._averages, self._excitation, spacing))
        if self._barrier is None:
            return []
        return list(typical_channels(self.nucleus, self._barrier, spacing))

    def _too_few_resonances(self) -> str | None:
        low, high = self.span
        spacing = self._priors["D0"].value
        if (high - low) / spacing >= _FEWEST_RESONANCES:
            return None
        return (
            f"the s-wave resonances of {self.nucleus.name} are {spacing / 1e3:.2g} keV apart, "
            f"so from {as_energy(low)} to {as_energy(high)} there are too few for a model of "
            "averages"
        )

    def _waves_needed(self) -> int:
        """The tape's highest l or p waves, or more if the next matters at the top of the range."""
        high, names = self.span.high, ("S0", "S1", "S2", "S3", "scattering_radius")
        values = {name: self._priors[name].value for name in names}
        values |= {"radius": self._channel_radius, "Rinf0_slope": self._distant_slope}
        least = len(self._averages.strengths) - 1 if self._averages else 1
        # Where all levels are three units of spin away, as in Ag-109, f waves reach them too.
        opening = self.nucleus.levels_open_below(high)
        gaps = [abs(each.state.spin - self.nucleus.ground.spin) for each in opening if each.state]
        least = HIGHEST_L if min(gaps, default=0) >= HIGHEST_L else least
        for max_l in range(least, HIGHEST_L):
            nucleus = self.nucleus._replace(max_l=max_l)
            if energy_limit(nucleus, values, high, NEGLIGIBLE_WAVE) >= high:
                return max_l
        return HIGHEST_L


def _span(span: Span | None, material: Material | None, ranges: Sequence[Unresolved]) -> Span:
    if span is None and not ranges:
        advice = "give the energies to fit, as in --energy-range 10keV 300keV"
        if material is None:
            raise InputError(f"without a tape, {advice}")
        raise material.error(
            f"this evaluation has no unresolved resonance range (MF2, LRU=2): {advice}"
        )
    span = span or Span(ranges[0].low, ranges[-1].high)
    if not 0 < span.low < span.high:
        raise InputError(f"[{as_energy(span.low)}, {as_energy(span.high)}] is no range of energies")
    return span


def _name(name: str | None, material: Material | None) -> str:
    if material is None:
        if name is None:
            raise InputError("name a nuclide with --nuclide, or give a tape with --endf")
        return standard_name(name)
    if found := nuclide_of(material):
        return found
    kind = "isomer" if material.header["LISO"] else "nuclide"
    cause = f"the mass table has no such {kind} as this, with ZA = {int(material.header['ZA'])}"
    raise material.error(cause, material.line(1, 451))


def _ground(
    target: Target, material: Material | None, ranges: Sequence[Unresolved]
) -> tuple[SpinParity, str | None]:
    """The target's spin and parity, and where they are from unless they are firmly known."""
    scheme = None if target.ground or target.isomer else tabulated_scheme(target)
    listed = target.ground or (scheme.levels[0].state if scheme else None)
    on_tape = ranges[0] if ranges else material and not listed and read_resolved(material)
    if on_tape and (listed is None or listed.spin != on_tape.target_spin):
        return SpinParity(on_tape.target_spin, 1), "the tape's spin, and a guessed parity"
    if listed:
        return listed, None if target.ground else "ENSDF's tentative ones"
    return SpinParity(2.5 if target.mass_number % 2 else 2.0, 1), "a guess"


def _lognormal(name: str, prior: Estimate, unit: float, suffix: str) -> str:
    value = np.format_float_positional(prior.value / unit, 4, fractional=False, trim="-")
    keys = f"value: {value}{suffix}, uncertainty: {100 * prior.uncertainty:.3g}%"
    return commented(f"{name}: {{distribution: lognormal, {keys}}}", prior.source)
