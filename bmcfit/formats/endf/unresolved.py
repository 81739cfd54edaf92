"""Unresolved resonance parameters in MF2, and their covariances in MF32."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from bmcfit.arrays import Array
from bmcfit.formats.endf.curves import LINEAR, Tab1
from bmcfit.formats.endf.level_lists import R_MATRIX_LIMITED
from bmcfit.formats.endf.ranges import RESONANCES, Range, put_ranges, read_ranges
from bmcfit.formats.endf.tape import NEUTRON_SUBLIBRARY, Material, Section

FM = 10.0
"""ENDF's unit of length, 1e-12 cm, in fm."""
PARAMETERS = ("D", "GN0", "GG", "GF", "GX")
"""The level spacing, and the reduced neutron, capture, fission and competitive widths, in eV."""
D, GN0, GG, GF, GX = range(len(PARAMETERS))
_UNRESOLVED = 2


class Ladder(NamedTuple):
    """The average parameters of the resonances of one l and J."""

    wave: int
    spin: float
    dof: tuple[float, float, float]
    """Of the neutron, fission and competitive widths."""
    energies: Array
    parameters: Array
    """(5, energies) in the order of PARAMETERS."""

    def at(self, energies: Array) -> Array:
        return np.array([np.interp(energies, self.energies, row) for row in self.parameters])


class Unresolved(NamedTuple):
    low: float
    high: float
    target_spin: float
    awr: float
    scattering_radius: Tab1
    """fm, as a function of energy."""
    channel_radius: Tab1 | None
    """fm; None for the conventional one."""
    only_self_shielding: bool
    """LSSF: whether MF3 holds the whole cross sections, and not a background."""
    ladders: tuple[Ladder, ...]


def read_unresolved(material: Material, required: bool = True) -> list[Unresolved]:
    """The material's unresolved range, or several in a row."""
    if material.header["NSUB"] != NEUTRON_SUBLIBRARY or material.header["LRP"] == 2:
        raise material.error("not an evaluation for incident neutrons, or a processed one (PENDF)")
    ranges = read_ranges(material, 2)
    unresolved = [each for each in ranges if each.unresolved]
    if not unresolved and not required:
        return []
    if not unresolved:
        raise material.error("this evaluation has no unresolved resonance range (MF2, LRU=2)")
    for each in ranges:
        if not each.unresolved and each.fields["EL"] >= unresolved[0].fields["EL"]:
            cause = "it has resolved resonances above its unresolved range"
            raise material.error(cause, each.line_number)
    return [_read_range(material, each) for each in unresolved]


def _read_range(material: Material, source: Range) -> Unresolved:
    fields = source.fields
    low, high = float(fields["EL"]), float(fields["EH"])
    radius = constant = Tab1.constant(FM * float(fields.get("AP", 0)))
    if fields["NRO"]:
        table = fields["AP_table"]
        values = [FM * float(value) for value in table["AP"]]
        radius = Tab1.read(table | {"E": table["Eint"], "xs": values})
    channel = {1: radius, 2: constant}.get(fields["NAPS"])
    spin, awr = float(fields["SPI"]), float(material.header["AWR"])
    ladders = tuple(_ladders(fields))
    unresolved = Unresolved(low, high, spin, awr, radius, channel, fields["LSSF"] == 1, ladders)
    if fault := _fault(unresolved, material.mass_number):
        raise material.error(f"its unresolved range {fault}", source.line_number)
    return unresolved


def _fault(unresolved: Unresolved, mass_number: int) -> str | None:
    low, high, spin, awr, *radii, _, ladders = unresolved
    if not 0 < low < high:
        return f"runs from {low:g} to {high:g} eV"
    if not awr > 0:
        return f"is for a mass of AWR = {awr:g}"
    if any(each and min(each.at(low, "right"), each.at(high, "left")) <= 0 for each in radii):
        return "lacks a radius (AP) at some or all of its energies"
    s_waves = sorted(ladder.spin for ladder in ladders if ladder.wave == 0)
    if not s_waves:
        return "has no s waves"
    if spin < 0 or not any(abs(total - spin) == 0.5 for total in s_waves):
        listed = " and ".join(f"{total:g}" for total in s_waves)
        return f"has s waves with J = {listed}, which its target spin SPI = {spin:g} cannot form"
    if 2 * spin % 2 != mass_number % 2:
        return f"has the target spin SPI = {spin:g}, which is impossible for A = {mass_number}"
    for ladder in ladders:
        where = f"l = {ladder.wave} and J = {ladder.spin:g}"
        if (ladder.parameters < 0).any() or not ladder.parameters[D].all():
            return f"has a negative width, or a spacing of zero, for {where}"
        if min(ladder.dof) < 0:
            return f"has a negative number of degrees of freedom for {where}"
    return None


def _ladders(fields: Section) -> Iterator[Ladder]:
    """From any of the three layouts: nothing, the fission widths, or all vary with energy."""
    for group in fields.get("l_group", ()):
        columns = [key for key in group if key in (*PARAMETERS, "AJ", "AMUN")]
        rows = [{key: group[key][j] for key in columns} for j in range(group["NJS"])]
        for row in group.get("j_group", rows):
            energies = np.array(row.get("ES", fields.get("ES", [fields["EL"]])), dtype=float)
            parameters = np.zeros((len(PARAMETERS), len(energies)))
            for index, key in enumerate(PARAMETERS):
                parameters[index] = np.array(row.get(key, 0.0), dtype=float)
            dof = row["AMUN"], row.get("AMUF", row.get("MUF", 0)), row.get("AMUX", 0)
            neutron, fission, competitive = map(float, dof)
            spin = abs(float(row["AJ"]))
            yield Ladder(group["L"], spin, (neutron, fission, competitive), energies, parameters)


def put_parameters(material: Material, unresolved: Unresolved) -> None:
    """Make this the material's only unresolved range. Its radii must be constant."""
    groups = []
    for wave, ladders in groupby(unresolved.ladders, lambda ladder: ladder.wave):
        rows = [_energy_dependent(ladder) for ladder in ladders]
        groups.append({"AWRI": unresolved.awr, "L": wave, "NJS": len(rows), "j_group": rows})
    fields = {"LRF": 2, "LSSF": int(unresolved.only_self_shielding), "l_group": groups}
    ranges = [*_resolved(material, 2), Range(_range(unresolved, fields))]
    put_ranges(material, 2, ranges, _fissions(unresolved))


def _energy_dependent(ladder: Ladder) -> Section:
    row = {"AJ": ladder.spin, "INT": LINEAR, "NE": len(ladder.energies), "AMUG": 0.0}
    dof = dict(zip(("AMUN", "AMUF", "AMUX"), ladder.dof, strict=True))
    parameters = dict(zip(PARAMETERS, ladder.parameters.tolist(), strict=True))
    return {**row, **dof, **parameters, "ES": ladder.energies.tolist()}


def covariance_parameters(unresolved: Unresolved) -> list[int]:
    """Which of each ladder's parameters MF32 covers, in its order."""
    return [D, GN0, GG, GF, GX] if _fissions(unresolved) else [D, GN0, GG, GX]


def put_covariance(material: Material, unresolved: Unresolved, relative: Array) -> None:
    """Write MF32 for parameters at one energy. `relative` runs over ladders, then parameters."""
    groups = []
    for wave, members in groupby(unresolved.ladders, lambda ladder: ladder.wave):
        ladders = list(members)
        columns = np.hstack([ladder.parameters for ladder in ladders]).tolist()
        group: Section = {"AWRI": unresolved.awr, "L": wave, "NJS": len(ladders)}
        group["AJ"] = [ladder.spin for ladder in ladders]
        groups.append(group | dict(zip(PARAMETERS, columns, strict=True)))
    fields = {"LRF": 1, "l_group": groups, "RV": upper_triangle(relative)}
    fields |= {"MPAR": len(covariance_parameters(unresolved)), "NPAR": len(relative)}
    # ERRORR pairs the ranges of MF2 and MF32 by their order, so none may be left out.
    ranges = _resolved(material, 32)
    for each in _resolved(material, 2):
        if not any(_overlap(each.fields, given.fields) for given in ranges):
            if each.fields["LRF"] == R_MATRIX_LIMITED:
                raise material.error(
                    "ERRORR could not read an MF32 that lacks this template's resolved range, "
                    "which has LRF=7: use --covariance mf33"
                )
            ranges.append(Range(_no_covariance(each.fields, unresolved.awr)))
    ranges.sort(key=lambda each: float(each.fields["EL"]))
    put_ranges(material, 32, [*ranges, Range(_range(unresolved, fields))], _fissions(unresolved))


def read_covariance(
    material: Material, source: Range
) -> tuple[Array, list[tuple[int, float, int]]]:
    """The relative covariance in an unresolved range of MF32, and the l, J and kind of each row."""
    fields, fissions = source.fields, material.files[32][RESONANCES]["isotope"][0]["LFW"]
    # A fourth parameter is the competitive width, unless there are fission widths.
    kinds = [D, GN0, GG, GX] if fields["MPAR"] == 4 and not fissions else range(fields["MPAR"])
    groups = ((group["L"], group["AJ"]) for group in fields["l_group"])
    places = [
        (wave, abs(float(j)), kind) for wave, spins in groups for j in spins for kind in kinds
    ]
    if len(places) != fields["NPAR"]:
        cause = "in MF32, NPAR is not MPAR times the number of the unresolved range's l and J"
        raise material.error(cause, source.line_number)
    matrix = np.zeros((len(places), len(places)))
    matrix[np.triu_indices(len(places))] = [float(value) for row in fields["RV"] for value in row]
    return matrix + np.triu(matrix, 1).T, places


def _overlap(first: Section, second: Section) -> bool:
    return bool(first["EL"] < second["EH"] and second["EL"] < first["EH"])


def _no_covariance(resolved: Section, awr: float) -> Section:
    """A range of MF32 with no resonances in it, which only the layout LCOMP=1 allows."""
    fields = {key: resolved.get(key, 0.0) for key in ("EL", "EH", "SPI", "AP")}
    fields |= {"LRU": 1, "LRF": 2, "LCOMP": 1, "AWRI": awr}
    return fields | dict.fromkeys(("NRO", "NAPS", "NLS", "ISR", "NSRS", "NLRS"), 0)


def remove_covariance(material: Material) -> bool:
    """Take the unresolved range out of MF32, and say whether it was there."""
    found = any(each.unresolved for each in read_ranges(material, 32))
    if found:
        put_ranges(material, 32, _resolved(material, 32))
    return found


def _resolved(material: Material, file: int) -> list[Range]:
    return [each for each in read_ranges(material, file) if not each.unresolved]


def upper_triangle(matrix: Array) -> list[list[Any]]:
    return [row[index:] for index, row in enumerate(matrix.tolist())]


def _fissions(unresolved: Unresolved) -> bool:
    return any(ladder.parameters[GF].any() for ladder in unresolved.ladders)


def _range(unresolved: Unresolved, fields: Section) -> Section:
    limits = {"EL": unresolved.low, "EH": unresolved.high, "LRU": _UNRESOLVED, "NRO": 0, "NAPS": 0}
    radius = unresolved.scattering_radius.at(unresolved.low, "right")
    target = {"SPI": unresolved.target_spin, "AP": radius / FM}
    return {**limits, **target, **fields, "NLS": len(fields["l_group"])}
