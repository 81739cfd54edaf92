"""Other evaluations beside a fit: which of a tape's materials count, and their group ratios."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bmcfit.arrays import Array, standard_deviations
from bmcfit.errors import InputError, Position
from bmcfit.experiments.design import Design, Groups
from bmcfit.experiments.energy.scope import Mixture
from bmcfit.experiments.energy.stages import in_groups
from bmcfit.experiments.predict import WEIGHTS
from bmcfit.formats.endf.covariances import Span, check_terms
from bmcfit.formats.endf.curves import LEVEL_ZERO, LEVELS, NAMES
from bmcfit.formats.endf.derived import parts_of
from bmcfit.formats.endf.tape import NEUTRON_SUBLIBRARY, Material, read_materials
from bmcfit.formats.replacing import is_own
from bmcfit.inference.posterior import PosteriorEstimate
from bmcfit.models.base import Model, Reaction
from bmcfit.models.keys import UNNAMED
from bmcfit.models.tapes import nuclide_of, only_one
from bmcfit.models.urr.nucleus import same_level
from bmcfit.results import text
from bmcfit.results.endf.subject import identify
from bmcfit.results.predictions import propagate_formulas
from bmcfit.results.record import Result
from bmcfit.results.report.bands import posterior_of
from bmcfit.results.report.comparison import Grouped, GroupValues, LibraryComparison
from bmcfit.results.report.library_groups import library_groups
from bmcfit.results.unstated import fitted_design

MAX_LIBRARIES = 12
"""Of one nuclide."""
_NUMBERS = {name: mt for mt, name in NAMES.items()}
_FINE_GROUPS = 80
"""Across a figure."""
_NARROWEST = 1.15
"""The ratio of the bounds of a default group at an end of the range."""


class Library(NamedTuple):
    """One evaluation of one nuclide."""

    name: str
    nuclide: str
    material: Material


def nuclide_names(model: Model) -> dict[str, str]:
    """The name in the mass table of each of the model's nuclides that is known."""
    names = {name: name for name in model.nuclides if name != UNNAMED}
    if not names:
        with suppress(InputError):
            if name := identify(model.nucleus(UNNAMED).target, None):
                return {UNNAMED: name}
    return names


def read_libraries(tapes: Mapping[Path, str], nuclides: Collection[str]) -> list[Library]:
    """The tapes' evaluations of these nuclides. Each tape comes with a short name for its file."""
    found: list[tuple[Library, str]] = []
    for path, file_name in tapes.items():
        content = path.read_bytes()
        for nuclide, material in _matching(read_materials(content, str(path)), nuclides):
            # An export keeps the header of its template, and is no longer that library's.
            name = "" if is_own(content, "tape") else _library_name(material)
            found.append((Library(name or file_name, nuclide, material), file_name))
            if sum(each.nuclide == nuclide for each, _ in found) > MAX_LIBRARIES:
                raise InputError(f"a report shows at most {MAX_LIBRARIES} tapes of {nuclide}")
    counts = Counter(each[:2] for each, _ in found)
    return [
        each if counts[each[:2]] == 1 else each._replace(name=f"{each.name} ({file_name})")
        for each, file_name in found
    ]


def _matching(
    materials: Sequence[Material], nuclides: Collection[str]
) -> Iterator[tuple[str, Material]]:
    place = Position(materials[0].source)
    materials = [each for each in materials if each.header["NSUB"] == NEUTRON_SUBLIBRARY]
    if not materials:
        raise InputError("not an evaluation for incident neutrons", place)
    names = [nuclide_of(each) or f"ZA{int(each.header['ZA'])}" for each in materials]
    if set(names).isdisjoint(nuclides):
        held = " ".join([", ".join(names[:9]), *text.more(len(names), 9)])
        raise InputError(f"this tape is for {held}, and the fit for {', '.join(nuclides)}", place)
    for nuclide in (each for each in nuclides if each in names):
        own = [each for each, name in zip(materials, names, strict=True) if name == nuclide]
        material = only_one(own).parsed(2, 3, 32, 33)
        check_terms(material)
        yield nuclide, material


def _library_name(material: Material) -> str:
    """From the record `----JEFF-3.3  MATERIAL 9237`. NLIB can be ENDF/B's on a tape of JENDL."""
    first = next(iter(material.header.get("HSUB", ())), "")
    match = re.match(r" *-{3,} *([^- ].*?) +material\b", first, re.IGNORECASE)
    return text.printable(match[1]) if match else ""


def compare(
    result: Result, design: Design, libraries: Sequence[Library]
) -> list[LibraryComparison]:
    """For each cross section that was measured or predicted, and that a library may have."""
    design = fitted_design(design, result)
    model, predicted = design.model.model, design.request.reactions
    names, stored = nuclide_names(model), _stored(result)
    mixtures = {**predicted}
    for reaction in design.reactions:
        mixtures.setdefault(model.label(reaction), {reaction: 1.0})
    exact, rough = posterior_of(result, rough=False), posterior_of(result)
    if model.has_levels:
        rough = rough._replace(samples=None)  # A figure is not worth thousands of runs of it.
    found = []
    for label, mixture in mixtures.items():
        nuclide = names.get(next(iter(mixture)).nuclide)
        own = [each for each in libraries if each.nuclide == nuclide]
        span = _span(design, mixture)
        if not (nuclide and own and span) or (model.runs_code and label not in stored):
            continue
        groups = _groups(design.request.groups, span)
        fit = stored.get(label) or _fitted(design, exact, mixture, groups)
        table = curves = _beside(fit, own, design, mixture, groups)
        if not model.runs_code:
            fine = Groups(np.geomspace(*span, _FINE_GROUPS + 1), WEIGHTS["1/E"])
            curves = _beside(_fitted(design, rough, mixture, fine), own, design, mixture, fine)
        weight = next((k for k, w in WEIGHTS.items() if w is groups.weight), "the deck's")
        tapes = {each.name: each.material.source for each in own}
        found.append(
            LibraryComparison(
                nuclide,
                label.rpartition(".")[2],
                weight,
                table,
                curves,
                tapes,
                result.prediction_temperature,
            )
        )
    return sorted(found, key=lambda each: [*names.values()].index(each.nuclide))


def _stored(result: Result) -> dict[str, GroupValues]:
    if (groups := result.multigroup) is None:
        return {}
    rows = (each.reshape(len(groups.reactions), -1) for each in (groups.mean, groups.std))
    return dict(zip(groups.reactions, map(GroupValues, *rows), strict=True))


def _span(design: Design, mixture: Mixture) -> Span | None:
    """Of the data and the predictions of this cross section, where the model was checked."""
    ends: list[float] = []
    for experiment in design.experiments:
        observable, points = experiment.observable, experiment.measurement
        if observable.axis == "Energy" and set(mixture) <= set(observable.reactions):
            ends += [points.energy_low.min(), points.energy_high.max()]
    reactions, energies, groups = design.request[:3]
    if any(set(mixture) <= set(each) for each in reactions.values()):
        ends += [*([] if energies is None else energies), *(groups.bounds if groups else [])]
    return Span(min(ends), max(ends)) if len(set(ends)) > 1 else None


def _groups(asked: Groups | None, span: Span) -> Groups:
    """The deck's as far as they lie in the span, or else with bounds at 1, 2 and 5 in a decade."""
    if asked and len(bounds := np.unique(asked.bounds.clip(*span))) > 1:
        return asked._replace(bounds=bounds)
    decades = np.arange(np.floor(np.log10(span.low)), np.log10(span.high))
    steps = np.outer(10**decades, [1, 2, 5]).ravel()
    inner = steps[(steps > span.low * _NARROWEST) & (steps < span.high / _NARROWEST)]
    return Groups(np.array([span.low, *inner, span.high]), WEIGHTS["1/E"])


def _fitted(
    design: Design, posterior: PosteriorEstimate, mixture: Mixture, groups: Groups
) -> GroupValues:
    formula = in_groups(mixture, groups, design.request.temperature)
    moments, _ = propagate_formulas(design, posterior, [formula])
    return GroupValues(moments.mean, standard_deviations(moments.covariance))


def _beside(
    fit: GroupValues, libraries: Sequence[Library], design: Design, mixture: Mixture, groups: Groups
) -> Grouped:
    model, kelvin = design.model.model, design.request.temperature
    values = {each.name: _values(each.material, model, mixture, groups) for each in libraries}
    for name, nuclide, material in libraries if model.has_levels else ():
        from bmcfit.results.report.library_resonances import with_resonances

        values[name] = with_resonances(
            values[name], material.source, nuclide, mixture, groups, kelvin
        )
    return Grouped(groups.bounds, fit, values)


def _values(material: Material, model: Model, mixture: Mixture, groups: Groups) -> GroupValues:
    numbers = [_number(material, model, reaction) for reaction in mixture]
    if None in numbers:
        nothing: Array = np.full(len(groups.bounds) - 1, np.nan)
        return GroupValues(nothing, nothing, ["it lacks this reaction"] * len(nothing))
    return library_groups(material, [mt for mt in numbers if mt], groups)


def _number(material: Material, model: Model, reaction: Reaction) -> int | None:
    """The reaction's MT, if the tape has it. A level goes by its energy, if the model has one."""
    sections = material.files.get(3, {})
    mt = _NUMBERS.get(reaction.name)
    if match := re.fullmatch(r"inelastic_(\d+)", reaction.name):
        mt = LEVEL_ZERO + int(match[1]) if LEVEL_ZERO + int(match[1]) in LEVELS[:-1] else None
        if model.has_resonances:
            energy = (model.nucleus(reaction.nuclide).levels or ())[int(match[1]) - 1].energy
            levels = {n: -float(sections[n]["QI"]) for n in LEVELS[:-1] if n in sections}
            alike = [n for n in levels if same_level(levels[n], energy)]
            mt = min(alike, key=lambda n: abs(levels[n] - energy), default=None)
    return mt if mt and sections and (mt in sections or parts_of(material, mt)) else None
