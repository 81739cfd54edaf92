"""The material that a fit is written into: an existing evaluation, or a blank one."""

import numpy as np

from bmcfit.errors import InputError
from bmcfit.formats.endf.covariances import Span, check_terms
from bmcfit.formats.endf.curves import CAPTURE, ELASTIC, LEVEL_ZERO, TOTAL, read_curves, with_sums
from bmcfit.formats.endf.tape import Material
from bmcfit.formats.endf.unresolved import GF, read_unresolved
from bmcfit.formats.endf.writing import new_material, rounded
from bmcfit.models.nuclides import Target, look_up
from bmcfit.models.urr.endf_mapping import evaluated
from bmcfit.models.urr.nucleus import same_level
from bmcfit.results.endf.subject import Subject


def blank(subject: Subject, span: Span | None, number: int | None) -> tuple[Material, Span]:
    """A new material, for the energies that were fitted unless a span is given."""
    nucleus = subject.inputs.nucleus
    material = blank_material(nucleus.target, subject.name, bool(nucleus.prefix), number)
    span = Span(*rounded(np.array(span or subject.fitted)).tolist())
    if not span.low < span.high:
        raise InputError(f"{in_kev(span)} is no range of energies")
    _check_fitted(span, subject, "--energy-range is", "")
    if material.header["LISO"]:
        below = sum(level.energy < 0 for level in nucleus.levels or ())
        material.header["LIS"] = max(below, material.header["LISO"])
    return material, span


def blank_material(target: Target, name: str | None, several: bool, number: int | None) -> Material:
    """One that has only its header. The deck may have `several` nuclides."""
    if name is None:
        advice = "give its `target` one" if several else "say which it is, as in --nuclide U-238"
        raise InputError(f"the deck's target has no name: {advice}")
    known = look_up(name)
    if number is None and known.ground in (None, target.ground):
        number = known.material
    if number is None:
        raise InputError(f"this state of {name} has no standard MAT: give one with --mat")
    material = new_material(number, name, known.charge or 0, target.awr)
    if known.isomer:
        material.header.update(ELIS=known.excitation, LISO=known.isomer, LIS=known.isomer, STA=1.0)
    return material


def from_template(subject: Subject, material: Material) -> tuple[Material, Span]:
    """The template's material with the files that will change parsed, and its unresolved range."""
    nucleus, material = subject.inputs.nucleus, material.parsed(2, 3, 32, 33)
    ranges = read_unresolved(material)
    if ranges[0].target_spin != nucleus.ground.spin:
        spin = f"{ranges[0].target_spin:g}, and the result's {nucleus.ground}"
        raise material.error(f"this template's target has spin {spin}")
    ladders = (ladder for each in ranges for ladder in each.ladders)
    if any(ladder.parameters[GF].any() for ladder in ladders) and not nucleus.fission:
        raise material.error("its unresolved range has fission widths, and the model no fission")
    for mt in (TOTAL, ELASTIC, CAPTURE):
        if mt not in material.files.get(3, {}):
            raise material.error(f"a template needs cross sections, and this has no MF3/MT{mt}")
    span = Span(ranges[0].low, ranges[-1].high)
    advice = " Or fit data that span it, or export without --template."
    _check_fitted(span, subject, f"the unresolved range of {material.source} is", advice)
    _check_levels(subject, material, span)
    check_terms(material)
    return material, span


def old_cross_sections(material: Material, span: Span) -> tuple[dict[int, float], dict[int, float]]:
    """A template's cross sections just inside the bottom of the span, and just above its top."""
    bottom = {mt: float(row[0]) for mt, row in evaluated(material, np.array([span.low])).items()}
    above = {mt: curve(np.array([span.high])) for mt, curve in read_curves(material).items()}
    return bottom, {mt: float(row[0]) for mt, row in with_sums(above).items()}


def in_kev(span: Span) -> str:
    return f"{span.low / 1e3:.7g} to {span.high / 1e3:.7g} keV"


def _check_fitted(span: Span, subject: Subject, what: str, advice: str) -> None:
    # To within the seven digits of a file.
    low, high = subject.exportable
    if span.low < low * (1 - 1e-6) or span.high > high * (1 + 1e-6):
        how = "fitted" if subject.exportable == subject.fitted else "fitted or predicted"
        raise InputError(
            f"{what} {in_kev(span)}, which reaches beyond the {in_kev(subject.exportable)} that "
            f"was {how}. To go beyond its data, the deck needs a `defect`, and must `predict` the "
            f"capture of {subject.inputs.nucleus.name} at both ends of the range.{advice}"
        )


def _check_levels(subject: Subject, material: Material, span: Span) -> None:
    """Levels are matched by their order, so those that open in the span must agree in energy."""
    nucleus = subject.inputs.nucleus
    levels = zip(nucleus.levels or (), nucleus.thresholds, strict=True)
    for mt, (level, threshold) in enumerate(levels, LEVEL_ZERO + 1):
        section = material.files[3].get(mt)
        if section is None or threshold >= span.high:
            continue
        energy = -float(section["QI"])
        if not same_level(energy, level.energy):
            raise material.error(
                f"its level {mt - LEVEL_ZERO} (MT{mt}) is at {energy / 1e3:g} keV, and "
                f"the model's at {level.energy / 1e3:g} keV: give the deck the template's levels",
                material.line(3, mt, 1),
            )
