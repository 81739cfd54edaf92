"""What a result can say of one nuclide: which nuclide it is, and over which energies."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from bmcfit.errors import InputError
from bmcfit.experiments.design import Design
from bmcfit.experiments.experiment import Experiment
from bmcfit.experiments.truncation import omissions
from bmcfit.formats.endf.covariances import Span
from bmcfit.models.base import Reaction
from bmcfit.models.nuclides import Target, standard_name, states
from bmcfit.models.urr.inputs import Inputs
from bmcfit.models.urr.level_table import tabulated_levels
from bmcfit.models.urr.model import (
    HIGHEST_L,
    NEGLIGIBLE_WAVE,
    bind,
    energy_limit,
    with_next_wave,
)
from bmcfit.models.urr.nucleus import Nucleus
from bmcfit.results.endf.proof import CROSS_SECTION_ERROR

REACH = 1.1
"""The factor by which an experiment's `energy_range` counts as fitted beyond its last point."""
_SAME_AWR = 1e-3


class Subject(NamedTuple):
    inputs: Inputs
    quantities: tuple[str, ...]
    """The deck's names for what this nuclide's cross sections depend on."""
    name: str | None
    """As in the mass table, if the deck or the mass says which nuclide this is."""
    fitted: Span
    """From the lowest energy of its data to the highest."""
    exportable: Span
    """The same, or with a defect as far as the deck predicts its partial cross sections."""
    measured: tuple[str, ...]
    """The reactions of which there were data."""


def find_subject(design: Design, key: str, name: str | None) -> Subject:
    """Of the nuclide that the deck calls `key`, and the mass table `name`."""
    bound = design.model
    model = bound.model
    nucleus, values = model.nucleus(key), {**bound.fixed, **bound.free}
    fitted, measured = data_of(design, key)
    model.check_energies(Reaction(key, "total"), *fitted, values)
    if all(each.name == "total" for each in design.reactions if each.nuclide == key):
        raise InputError(_needs_partials(nucleus, values, fitted.high))
    inputs = bind(nucleus, ["capture"], bound.fixed, bound.free)
    quantities = tuple(model.quantities([Reaction(key, "capture")], values))
    return Subject(inputs, quantities, name, fitted, _exportable(design, key, fitted), measured)


def data_of(design: Design, key: str) -> tuple[Span, tuple[str, ...]]:
    """The energies and the reactions of which a nuclide has data."""
    experiments = [
        experiment
        for experiment in design.experiments
        if any(each.nuclide == key for each in experiment.observable.reactions)
        and experiment.observable.axis == "Energy"
    ]
    if not experiments:
        raise InputError(f"no cross section of {key} was fitted at any energy: nothing to export")
    lows, highs = zip(*(_covered(experiment) for experiment in experiments), strict=True)
    reactions = (each for experiment in experiments for each in experiment.observable.reactions)
    measured = tuple(dict.fromkeys(each.name for each in reactions if each.nuclide == key))
    return Span(min(lows), max(highs)), measured


def _exportable(design: Design, key: str, fitted: Span) -> Span:
    """Beyond the data, only a defect allows for the errors of the model itself.

    The run has checked the waves and levels wherever the deck predicts a partial cross section,
    and the defect reaches that far.
    """
    reactions, energies, groups = design.request[:3]
    predicted = {each.name for mix in reactions.values() for each in mix if each.nuclide == key}
    if design.defect is None or predicted <= {"total"}:
        return fitted
    ends = [*fitted, *(() if energies is None else energies), *(groups.bounds if groups else ())]
    return Span(float(min(ends)), float(max(ends)))


def _needs_partials(nucleus: Nucleus, values: Mapping[str, float], high: float) -> str:
    """The refusal of a fit of the total alone, with the lines that give capture up to `high`."""
    prefix = nucleus.prefix
    levels = "levels: [[ENERGY, SPIN AND PARITY], ...]  (all that open in the range, or [])"
    model = [] if tabulated_levels(nucleus.target) else [levels]
    parameters = [f"{prefix}D0: SPACING", f"{prefix}Gg0: {{value: WIDTH, uncertainty: 15%}}"]
    given = nucleus.max_l
    while nucleus.max_l < HIGHEST_L and energy_limit(nucleus, values, high, NEGLIGIBLE_WAVE) < high:
        nucleus = with_next_wave(nucleus)
        parameters.append(f"{prefix}S{nucleus.max_l}: {{value: 1.0e-4, uncertainty: 60%}}")
    if nucleus.max_l > given:
        model.append(f"max_l: {nucleus.max_l}  (capture needs more waves than the total)")
    predict = [f"reactions: [total, {prefix}capture]  (with `energies`; or give capture data)"]
    sections = {"in its model:": model, "in parameters:": parameters, "in predict:": predict}
    listed = "".join(
        f"\n  {heading if index == 0 else '':<15}{line}"
        for heading, lines in sections.items()
        for index, line in enumerate(lines)
    )
    return (
        f"an ENDF file needs the capture and scattering of {nucleus.name}, and this fit has only "
        "its total.\nAdd these to the deck and run it again. `bmcfit init --endf TAPE` takes their "
        f"values from a tape.{listed}"
    )


def check_waves(subject: Subject, design: Design, span: Span) -> list[str]:
    """An export has every reaction throughout, even where the deck asked for none of them.

    A level that the omitted wave changes much is refused if that shows in the total. Otherwise it
    is only named, since one of very different spin may need more waves than the model can have.
    """
    model, values = design.model.model, design.model.fixed | design.model.free
    nucleus = subject.inputs.nucleus
    chief = ["capture", "fission"] if nucleus.fission else ["capture"]
    levels = [f"inelastic_{number}" for number in range(1, len(nucleus.thresholds) + 1)]
    reactions = [Reaction(nucleus.name, name) for name in chief + levels]
    top = {Reaction(nucleus.name, "total"): np.array([span.high])}
    total = model.stage(top, values, {})(np.empty((0, 1))).item()
    notes = []
    for reaction, omission in omissions(model, reactions, *span, values).items():
        if omission.is_accepted:
            notes.append(f"The deck has levels of its own: {omission.finding}.")
            continue
        if reaction.name in chief or omission.change > CROSS_SECTION_ERROR * total:
            raise omission.error()
        notes.append(f"One small cross section is rough: {omission.finding}.")
    return notes


def identify(target: Target, given: str | None = None) -> str | None:
    """Without a charge, the one nuclide that has the target's mass and spin."""
    known = states(target.mass_number, target.charge)
    if target.charge is not None:
        known = {name: each for name, each in known.items() if each.isomer == target.isomer}
    if given is not None:
        if standard_name(given) not in known:
            raise InputError(f"--nuclide {given} is not this result's target")
        return standard_name(given)
    if target.charge is not None:
        return next(iter(known))
    alike = [
        name
        for name, each in known.items()
        if abs(each.awr - target.awr) < _SAME_AWR
        and (each.ground == target.ground or (each.ground is None and not each.isomer))
    ]
    return alike[0] if len(alike) == 1 else None


def _covered(experiment: Experiment) -> Span:
    """From the first point to the last, or to the ends of `energy_range` where they are near."""
    measurement = experiment.measurement
    low, high = float(measurement.energy_low.min()), float(measurement.energy_high.max())
    if measurement.energy_range is not None:
        bottom, top = measurement.energy_range
        low, high = bottom if bottom * REACH >= low else low, top if top <= high * REACH else high
    return Span(low, high)
