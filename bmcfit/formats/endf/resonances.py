"""MF2's resolved ranges as spin groups, with all that their cross sections need."""

from collections.abc import Iterator
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from bmcfit.arrays import Array, IntArray
from bmcfit.errors import InputError
from bmcfit.formats.endf.curves import ELASTIC, FIRST_CHANCE_FISSION, FISSION, LEVELS
from bmcfit.formats.endf.level_lists import (
    R_MATRIX_LIMITED,
    RESOLVED,
    capture_first,
    channel_pairs,
    level_lists,
    level_spins,
    level_table,
    statistical_factor,
    target_of,
)
from bmcfit.formats.endf.ranges import RESONANCES, read_ranges
from bmcfit.formats.endf.tape import Material, Section

Formalism: TypeAlias = Literal["single-level", "multilevel", "Reich-Moore"]
FORMALISMS: dict[int, Formalism] = {1: "single-level", 2: "multilevel", 3: "Reich-Moore"}
"""By LRF. The first two are Breit and Wigner's."""
ENERGY, CAPTURE_WIDTH, FIRST_CHANNEL = range(3)
"""The rows of a spin group's `levels`."""
HIGHEST_WAVE, MOST_CHANNELS = 6, 12
FM = 10.0
"""In ENDF's unit of length."""
_NEUTRON_MASS = 1.00866492
_REFUSED = {4: "Adler-Adler", 5: "general R-matrix", 6: "hybrid R-function"}


class ExternalLevels(NamedTuple):
    """R = R₀ + R₁E + R₂E² − S₁(high − low) − (S₀ + S₁E) ln((high − E)/(E − low)), for E in eV."""

    low: float
    high: float
    r0: float
    r1: float
    r2: float
    s0: float
    s1: float

    def __call__(self, energy: Array) -> Array:
        low, high, r0, r1, r2, s0, s1 = self
        logarithm = np.log(np.abs((high - energy) / (energy - low)))
        return r0 + energy * (r1 + r2 * energy) - s1 * (high - low) - (s0 + s1 * energy) * logarithm


class ResonanceChannel(NamedTuple):
    """A way into or out of a level, other than capture. Radii are in fm."""

    reaction: str
    """elastic, inelastic or fission."""
    wave: int = 0
    radius: float = 0.0
    """In the penetrability."""
    scattering_radius: float = 0.0
    """In the hard-sphere phase."""
    threshold: float = 0.0
    """In the laboratory, in eV."""
    external: ExternalLevels | None = None


class SpinGroup(NamedTuple):
    """L levels that interfere. One with no levels gives only its hard-sphere scattering."""

    formalism: Formalism
    awr: float
    spin: float
    """J as the file has it, with any sign."""
    weight: float
    """The statistical factor g."""
    channels: tuple[ResonanceChannel, ...]
    levels: Array
    """(2 + channels, L) in eV: the energy, the radiation width and each channel's signed width."""
    places: IntArray
    """(2, L) the file's list that holds each level, and its place there, both from 0."""


class ResolvedRange(NamedTuple):
    low: float
    high: float
    groups: tuple[SpinGroup, ...]
    number: int = 0
    """Among the file's ranges, from 0."""


def conventional_radius(awr: float) -> float:
    """The channel radius in fm that NAPS=0 means."""
    return float(1.23 * (_NEUTRON_MASS * awr) ** (1 / 3) + 0.8)


def channel_spins(wave: Array | int, spin: Array, target_spin: float) -> Array:
    """How many of the channel spins I ± 1/2 can couple with l to this J."""
    total, both = np.abs(spin), {target_spin + 0.5, abs(target_spin - 0.5)}
    ways = sum((np.abs(wave - each) <= total) & (total <= wave + each) for each in both)
    return np.asarray(ways * ((total + target_spin) % 1 == 0.5))


def read_resonances(material: Material) -> list[ResolvedRange]:
    """The resolved ranges of a material whose MF2 is parsed, in ascending order."""
    found: list[ResolvedRange] = []
    for number, each in enumerate(read_ranges(material, 2)):
        fields = each.fields
        if fields["LRU"] != RESOLVED:
            continue
        try:
            if found and float(fields["EL"]) != found[-1].high:
                raise InputError(f"a gap or an overlap at {found[-1].high:g} eV")
            groups = tuple(_groups(fields))
        except InputError as error:
            cause = f"the resolved range has {error.cause}, which bmcfit does not compute"
            raise material.error(cause, each.line_number) from None
        found.append(ResolvedRange(float(fields["EL"]), float(fields["EH"]), groups, number))
    if not found:
        line = material.line(2, RESONANCES)
        raise material.error("this material has no resolved resonances in MF2", line)
    if material.header["LRP"] != 1:
        raise material.error(
            f"LRP is {material.header['LRP']}, so MF3 holds the resonances already, as on a "
            "processed tape: give the evaluation itself"
        )
    if (abundance := float(material.files[2][RESONANCES]["isotope"][0]["ABN"])) != 1:
        cause = f"its one isotope has the abundance ABN = {abundance:g}, where 1 belongs"
        raise material.error(cause, material.line(2, RESONANCES, 1))
    return found


def _groups(fields: Section) -> Iterator[SpinGroup]:
    lrf = fields["LRF"]
    if fields["NRO"]:
        raise InputError("a scattering radius that depends on energy (NRO=1)")
    if lrf == R_MATRIX_LIMITED:
        yield from _r_matrix_groups(fields)
    elif lrf in FORMALISMS:
        if fields["NAPS"] not in (0, 1):
            raise InputError(f"a constant radius with NAPS={fields['NAPS']}")
        for index, wave in enumerate(level_lists(fields)):
            yield from _wave_groups(fields, wave, index)
    else:
        raise InputError(f"the {_REFUSED.get(lrf, 'unknown')} formalism (LRF={lrf})")


def _wave_groups(fields: Section, wave: Section, index: int) -> list[SpinGroup]:
    """Those of one l, for LRF = 1, 2 and 3."""
    formalism, awr = FORMALISMS[fields["LRF"]], float(wave["AWRI"])
    scattering = FM * (float(wave.get("APL", 0)) or float(fields["AP"]))
    radius = scattering if fields["NAPS"] else conventional_radius(awr)
    neutron = _checked(ResonanceChannel("elastic", wave["L"], radius, scattering))
    table = level_table(fields["LRF"], wave)[capture_first(fields, wave)]
    spins, target_spin = level_spins(wave), float(fields["SPI"])
    # Below its threshold a competitive width is zero, as RECONR has it too.
    if wave.get("LRX") and -float(wave["QX"]) * (awr + 1) / awr < float(fields["EH"]):
        raise InputError("a competitive width that opens within it (LRX=1)")
    is_negative = table[CAPTURE_WIDTH : FIRST_CHANNEL if formalism == "Reich-Moore" else None] < 0
    faults = {"a negative width": is_negative.any(axis=0)}
    if formalism != "single-level":
        # Levels of such a J would interfere with others in one code, and not in the next.
        faults[f"a J that l = {wave['L']} cannot form"] = (
            channel_spins(wave["L"], spins, target_spin) == 0
        )
    for cause, is_wrong in faults.items():
        if is_wrong.any():
            raise InputError(f"a level at {table[ENERGY, is_wrong.argmax()]:.7g} eV with {cause}")
    return groups_of_wave(formalism, awr, target_spin, neutron, spins, table, index)


def groups_of_wave(
    formalism: Formalism,
    awr: float,
    target_spin: float,
    neutron: ResonanceChannel,
    spins: Array,
    table: Array,
    index: int,
) -> list[SpinGroup]:
    """For the levels of one l, which are list number `index`, with their J and their `table`.

    Its rows are E, Γγ, Γn and any fission widths. If the groups' g do not sum to 2l + 1, one with
    no levels makes up for that.
    """
    # Only in Reich-Moore does the sign tell channel spins apart.
    spins = spins if formalism == "Reich-Moore" else np.abs(spins)
    groups = []
    for spin in dict.fromkeys(spins.tolist()):
        (own,) = (spins == spin).nonzero()
        count = int(np.flatnonzero(table[FIRST_CHANNEL + 1 :, own].any(1)).max(initial=-1)) + 1
        channels = (neutron, *[ResonanceChannel("fission")] * count)
        levels = table[: FIRST_CHANNEL + len(channels), own]
        weight = float(statistical_factor(spin, target_spin))
        places = np.array([np.full_like(own, index), own])
        groups.append(SpinGroup(formalism, awr, spin, weight, channels, levels, places))
    missing = 2 * neutron.wave + 1 - sum(group.weight for group in groups)
    nothing = np.empty((FIRST_CHANNEL + 1, 0)), np.empty((2, 0), np.intp)
    empty = SpinGroup("Reich-Moore", awr, 0.0, missing, (neutron,), *nothing)
    return [*groups, empty] if abs(missing) > 1e-9 else groups


def _checked(channel: ResonanceChannel) -> ResonanceChannel:
    if not 0 <= channel.wave <= HIGHEST_WAVE:
        raise InputError(f"a wave with l = {channel.wave}")
    if not channel.radius > 0:
        raise InputError("a neutron channel with no radius")
    return channel


def _r_matrix_groups(fields: Section) -> Iterator[SpinGroup]:
    unknown = {
        f"an R-matrix other than Reich-Moore's (KRM={fields['KRM']})": fields["KRM"] != 3,
        "relativistic kinematics (KRL=1)": fields["KRL"],
        "reduced amplitudes in place of widths (IFG=1)": fields["IFG"],
        "a level shift (SHF=1)": any(float(each) > 0 for each in fields["SHF"]),
    }
    unknown["no elastic channel"] = ELASTIC not in map(float, fields["MT"])
    for cause, is_present in unknown.items():
        if is_present:
            raise InputError(cause)
    for index, group in enumerate(level_lists(fields)):
        yield _r_matrix_group(fields, group, index, *target_of(fields))


def _r_matrix_group(
    fields: Section, group: Section, index: int, awr: float, target_spin: float
) -> SpinGroup:
    if group["KPS"]:
        raise InputError("tabulated phase shifts (KPS>0)")
    if group["KBK"] > 1 or (group["KBK"] and group["LBK"] not in (0, 2)):
        raise InputError("a background R-matrix other than one of SAMMY's form (LBK=2)")
    rows, pairs, channels = capture_first(fields, group), channel_pairs(fields, group), []
    if len(pairs) > MOST_CHANNELS:
        raise InputError(f"a spin group of over {MOST_CHANNELS} channels")
    for column in (row - 1 for row in rows[FIRST_CHANNEL:]):
        pair = pairs[column]
        mt, penetrates = int(float(fields["MT"][pair])), float(fields["PNT"][pair])
        is_fission = mt in (FISSION, FIRST_CHANCE_FISSION)
        if penetrates > 0 if is_fission else penetrates < 0:
            kind = "fission channel with a" if is_fission else "channel with no"
            raise InputError(f"a {kind} penetrability (PNT={penetrates:g}, MT={mt})")
        has_background = group["KBK"] and group["LBK"] and group["LCH"] == column + 1
        if is_fission and has_background:
            raise InputError("a background R-matrix in a fission channel")
        if is_fission:
            channels.append(ResonanceChannel("fission"))
            continue
        if mt != ELASTIC and mt not in LEVELS:
            raise InputError(f"a channel that is neither a neutron nor fission (MT={mt})")
        external = None
        if has_background:
            keys = ("ED", "EU", "R0", "R1", "R2", "S0", "S1")
            external = ExternalLevels(*(float(group[key]) for key in keys))
        channel = ResonanceChannel(
            "elastic" if mt == ELASTIC else "inelastic",
            int(float(group["L"][column])),
            FM * float(group["APT"][column]),
            FM * float(group["APE"][column]),
            max(-float(fields["Q"][pair]) * (awr + 1) / awr, 0.0),
            external,
        )
        channels.append(_checked(channel))
    levels, spin = level_table(R_MATRIX_LIMITED, group)[rows], float(group["AJ"])
    # The sign of a capture amplitude has no effect in Reich and Moore's approximation.
    levels[CAPTURE_WIDTH], count = np.abs(levels[CAPTURE_WIDTH]), levels.shape[1]
    places = np.array([np.full(count, index), np.arange(count)])
    weight = float(statistical_factor(spin, target_spin))
    return SpinGroup("Reich-Moore", awr, spin, weight, tuple(channels), levels, places)
