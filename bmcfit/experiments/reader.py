"""Reads a deck's experiments and predictions, and ties them to its model and its variables."""

from collections.abc import Collection, Mapping
from importlib import import_module
from typing import TYPE_CHECKING

from bmcfit.deck.node import Node
from bmcfit.deck.sources import Sources
from bmcfit.deck.variables import Variables
from bmcfit.experiments import effects
from bmcfit.experiments.data.reader import exfor_entry, related_experiments
from bmcfit.experiments.design import Design, Request
from bmcfit.experiments.discrepancy.keys import Unrecognized, read_unrecognized
from bmcfit.experiments.effects import Background, Normalization
from bmcfit.experiments.energy.scope import BoundModel
from bmcfit.experiments.entry import BROADENING_KEYS, Entry, Need, Observed
from bmcfit.experiments.experiment import Experiment
from bmcfit.experiments.likelihood.reader import read_extra, read_likelihood
from bmcfit.experiments.observables.table import (
    reader_of,
)
from bmcfit.experiments.shielding.sample import Sample
from bmcfit.experiments.truncation import check_truncation
from bmcfit.models.base import Model, Reaction

if TYPE_CHECKING:
    from bmcfit.experiments.observables.standard import Use

MAX_EXPERIMENTS = 1000
MAX_POINTS = 5_000_000
"""In all experiments together."""
MAX_SHIFTED_POINTS = 100_000
"""With a free energy scale across a threshold, where nothing can be compressed."""
MAX_COUPLED_EXPERIMENTS, MAX_COUPLED_POINTS = 300, 1_000_000
"""With terms beyond the stated uncertainties, whose cost goes as the cube of the experiments."""


def read_experiments(
    node: Node, model: Model, variables: Variables, sources: Sources, unrecognized: Unrecognized
) -> tuple[tuple[Experiment, ...], list[Need]]:
    entries = node.entries()
    if len(entries) > MAX_EXPERIMENTS:
        raise node.key_error(f"past the limit of {MAX_EXPERIMENTS:,} experiments")
    experiments, needs, points, origins = [], [], 0, {}
    related = related_experiments(entries, sources)
    standards: list[Use] = []
    for name, child in entries.items():
        entry = Entry(
            name, child, model, variables, sources, standards, shared_with=related.get(name)
        )
        experiment, need = _read_experiment(entry)
        own = read_unrecognized(child.get("unrecognized"), unrecognized)
        experiment = experiment._replace(unrecognized=own)
        points += len(experiment.measurement.value)
        if points > MAX_POINTS:
            raise child.key_error(f"past the limit of {MAX_POINTS:,} points in all experiments")
        experiments.append(experiment)
        needs.append(need)
        origins[name] = exfor_entry(child, sources)
    if standards:
        from bmcfit.experiments.observables.standard import share_uncertainties

        share_uncertainties(standards, variables)
    experiments = _as_parts(experiments, related, origins)
    return tuple(_noting_unshared(each, experiments, related) for each in experiments), needs


def _as_parts(
    experiments: list[Experiment], related: Mapping[str, str], origins: Mapping[str, str | None]
) -> list[Experiment]:
    """Each with the first of those that it is tied to.

    Their data may tie them, or a normalisation, or one observable and EXFOR entry in `origins`.
    """
    first = {each.name: related.get(each.name, each.name) for each in experiments}
    users: dict[object, str] = {}
    for each in experiments:
        factors = (effect.value for effect in each.effects if isinstance(effect, Normalization))
        ties: list[object] = [factor for factor in factors if isinstance(factor, str)]
        ties += [(origins[each.name], each.observable.label)] if origins[each.name] else []
        for tie in ties:
            old, new = first[each.name], first[users.setdefault(tie, each.name)]
            if old != new:
                first = {name: new if own == old else own for name, own in first.items()}
    return [each._replace(part_of=first[each.name]) for each in experiments]


def _noting_unshared(
    experiment: Experiment, everyone: Collection[Experiment], related: Mapping[str, str]
) -> Experiment:
    """With a warning, if it shares no uncertainty with the rest of its measurement."""
    group = related.get(experiment.name)
    if group is None or not _systematics(experiment):
        return experiment
    others = [e for e in everyone if related.get(e.name) == group and e is not experiment]
    if any(_systematics(experiment) & _systematics(other) for other in others):
        return experiment
    note = (
        f"{experiment.name}: its data come from the same measurement as those of "
        f"{', '.join(other.name for other in others)}, but they share no uncertainty here: name "
        "one nuisance parameter in the `normalization` of each"
    )
    measurement = experiment.measurement
    return experiment._replace(measurement=measurement._replace(notes=(*measurement.notes, note)))


def _systematics(experiment: Experiment) -> set[str]:
    """The variables of its correlated columns, normalisation and background."""
    scalars = (Normalization, Background)
    values = [effect.value for effect in experiment.effects if isinstance(effect, scalars)]
    names = {component.name for component in experiment.measurement.components}
    return names | {value for value in values if isinstance(value, str)}


def _read_experiment(entry: Entry) -> tuple[Experiment, Need]:
    node = entry.node
    reader = import_module(reader_of(entry))
    of_levels = BROADENING_KEYS if entry.model.has_levels else ()
    node.mapping(dict.fromkeys(("observable", *reader.KEYS, *effects.KEYS, *of_levels)))
    if "normalization" in node:
        entry = entry._replace(normalization=entry.value(node["normalization"], "", positive=True))
    observed: Observed = reader.read(entry)
    observable, measurement, span, tail, scale, quantities = observed
    acting = effects.read_effects(entry, observable.unit, measurement)
    scale = scale or effects.read_energy_scale(entry)
    likelihood = read_likelihood(entry, measurement)
    extra = read_extra(entry, observable.unit, measurement)
    low, high = span or (float(measurement.energy_low.min()), float(measurement.energy_high.max()))
    if isinstance(scale.value, str) and len(measurement.value) > MAX_SHIFTED_POINTS:
        _refuse_thresholds(entry, observable.reactions, low * scale.low, high * scale.high)
    centre = (scale.low + scale.high) / 2
    place = node.get("energy_range") or node
    experiment = Experiment(entry.name, observable, measurement, acting, scale, likelihood, extra)
    if of_levels:
        from bmcfit.experiments.resonances.reader import read_broadening

        broadening = read_broadening(entry, observable, measurement)
        experiment = experiment._replace(broadening=broadening)
    return experiment, Need(
        place, observable.reactions, low * centre, high * centre, tail, quantities
    )


def _refuse_thresholds(
    entry: Entry, reactions: Collection[Reaction], low: float, high: float
) -> None:
    for threshold in (energy for each in reactions for energy in entry.model.thresholds(each)):
        if low < threshold < high:
            raise entry.node["energy_scale"].error(
                f"a free energy scale across a threshold, here at {threshold / 1e3:g} keV, is "
                f"limited to {MAX_SHIFTED_POINTS:,} points: average the data into bins, or fix it"
            )


def read_design(
    root: Node, model: Model, variables: Variables, sources: Sources, has_run: bool = False
) -> Design:
    """Read `experiments` and `predict`, which are the last sections to add variables."""
    model = model.given(root["model"], variables.declared)
    unrecognized = read_unrecognized(root.get("unrecognized"), Unrecognized())
    experiments, needs = read_experiments(
        root["experiments"], model, variables, sources, unrecognized
    )
    request = Request({})
    if "predict" in root:
        from bmcfit.experiments.predict import read_predict

        request, wanted = read_predict(root["predict"], model, variables, sources)
        needs += wanted
    if not needs:
        raise root["experiments"].key_error("there is no experiment to fit, and nothing to predict")
    reactions = tuple(dict.fromkeys(reaction for need in needs for reaction in need.reactions))
    further = {name: kind for need in needs for name, kind in need.quantities.items()}
    highest = {each: max(n.high for n in needs if each in n.reactions) for each in reactions}
    shielded = {each.nuclide for need in needs if need.quantities for each in need.reactions}
    model = model.for_use(root["model"], highest, shielded, has_run)
    with root["model"].blame():
        own = model.quantities(reactions, variables.declared)
        fixed, free = variables.bind({**own, **{n: further[n] for n in further if n not in own}})
    prior = variables.prior()
    means = {name: float(prior.mean[variables.row(name)]) for name in free}
    _check_energies(needs, model, fixed | means)
    bound = BoundModel(model, fixed, means, variables.names)
    if model.has_levels:
        from bmcfit.experiments.resonances.focus import Focus

        bound = bound._replace(focus=Focus.of(prior))
    if spans := _spans_of_samples(experiments):
        from bmcfit.experiments.shielding.surface import surfaces_of

        bound = bound._replace(surfaces=surfaces_of(bound, spans, prior))
    defect = None
    if "defect" in root["model"]:
        from bmcfit.experiments.discrepancy.defect import read_defect

        low, high = min(need.low for need in needs), max(need.high for need in needs)
        defect = read_defect(root["model"]["defect"], model, reactions, low, high)
    design = Design(variables.n, prior, bound, experiments, request, reactions, defect)
    if design.has_unstated:
        _check_unstated(root["experiments"], design)
    return design


def _spans_of_samples(experiments: Collection[Experiment]) -> dict[Sample, tuple[float, float]]:
    """For each thick sample, the stated energies of the experiments that have it."""
    spans: dict[Sample, tuple[float, float]] = {}
    for each in experiments:
        measurement = each.measurement
        for sample in each.observable.samples(measurement)[0]:
            ends = (
                measurement.energy_low.min(),
                measurement.energy_high.max(),
                *spans.get(sample, ()),
            )
            spans[sample] = min(ends), max(ends)
    return spans


def _check_unstated(node: Node, design: Design) -> None:
    """The resonance scatter, unrecognized uncertainties and a defect need normal likelihoods."""
    terms = "unrecognized, defect or resonance_scatter"
    points = sum(len(each.measurement.value) for each in design.experiments)
    if len(design.experiments) > MAX_COUPLED_EXPERIMENTS or points > MAX_COUPLED_POINTS:
        raise node.key_error(
            f"a deck with {terms} is limited to {MAX_COUPLED_EXPERIMENTS} experiments and "
            f"{MAX_COUPLED_POINTS:,} points"
        )
    is_shared = design.defect is not None or design.model.model.has_scatter
    for each in design.experiments:
        if not each.has_fixed_covariance and (is_shared or each.unrecognized.is_asked):
            key = "extra_uncertainty" if each.likelihood.is_normal else "likelihood"
            exempt = "" if is_shared else ", or add `unrecognized: false` to this experiment"
            raise node[each.name][key].error(
                f"student_t and a free extra uncertainty do not go with {terms}: remove this, "
                f"since `unrecognized: auto` learns how far the points scatter{exempt}"
            )


def _check_energies(needs: list[Need], model: Model, values: dict[str, float]) -> None:
    """The model must hold wherever it is needed. A range within a checked one is skipped."""
    checked: dict[Reaction, list[Need]] = {}
    for need in needs:
        for reaction in need.reactions:
            earlier = checked.setdefault(reaction, [])
            if any(o.low <= need.low and need.high <= min(o.high, o.tail) for o in earlier):
                continue
            earlier.append(need)
            with need.node.blame():
                model.check_energies(reaction, need.low, need.high, values)
                top = min(need.high, max(need.tail, need.low))
                check_truncation(model, reaction, need.low, top, values)
