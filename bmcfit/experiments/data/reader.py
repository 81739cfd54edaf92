"""An experiment's measured points: where they come from, and which of them are used."""

from collections.abc import Mapping
from functools import partial

import numpy as np

from bmcfit.arrays import BoolArray, IntArray
from bmcfit.deck.node import Node
from bmcfit.deck.sources import Sources
from bmcfit.experiments.data.covariance import Context, Covariance, read_covariance
from bmcfit.experiments.data.measurement import Expected, Measurement
from bmcfit.experiments.data.points import check_points, choose_points
from bmcfit.experiments.data.repeats import check_no_copied_rows
from bmcfit.experiments.data.table import read_table_data
from bmcfit.experiments.data.uncertainty import UnclearError, named_columns
from bmcfit.experiments.data.widths import WIDTH_KEY, read_bins, widths_seen
from bmcfit.formats.dataset import Dataset

MATRIX_KEYS = ("covariance", "correlation")
DATA_KEYS = ("data", "energy_range", "exclude", "uncertainty", "correlated", *MATRIX_KEYS)
POINT_KEYS = (*DATA_KEYS, WIDTH_KEY, "bins")
"""For observables whose points each have a neutron energy."""
_OVER_SPECTRA = ("maxwellian", "spectrum")


def read_measurement(node: Node, name: str, expected: Expected, sources: Sources) -> Measurement:
    """The measurement that the POINT_KEYS of the experiment `name` describe."""
    whole, matching, notes = _read_dataset(node, expected, sources)
    if "bins" not in node:
        return _read_points(node, name, expected, sources, whole, matching, notes)[0]
    from bmcfit.experiments.data import binning
    from bmcfit.experiments.data.channels import channels_of

    edges = binning.read_edges(node["bins"])
    inside = binning.within_edges(node["bins"], edges, whole, matching)
    unbinned = expected._replace(has_scatter=False)
    raw, data, points = _read_points(node, name, unbinned, sources, whole, inside, notes)
    # Points that are left out keep their channels, and so leave gaps.
    channels = channels_of(whole, matching).take(points)
    seen, is_guess = widths_seen(node, data, channels.width)
    if is_guess and expected.has_scatter:
        note = (
            f"{name}: some points lie too far apart to be adjacent channels, and each of those is "
            f"taken to average over 5% of its energy: give the true width as `{WIDTH_KEY}`"
        )
        raw = raw._replace(notes=(*raw.notes, note))
    return binning.binned(node["bins"], edges, data, raw, channels, seen)


def _read_points(
    node: Node,
    name: str,
    expected: Expected,
    sources: Sources,
    whole: Dataset,
    matching: BoolArray,
    notes: list[str],
) -> tuple[Measurement, Dataset, IntArray]:
    """The measurement of the `matching` rows that the deck uses, those rows, and their places."""
    points, excluded = choose_points(node, whole, matching)
    data = whole.take(points)
    check_points(data, has_energy=expected.kind != "spectrum")
    check_no_copied_rows(data, _is_exfor(node))
    context = Context(name, expected.normalization, expected.shared_with)
    if any(key in node for key in MATRIX_KEYS):
        from bmcfit.experiments.data.matrix import read_matrix_parts

        reader = partial(read_matrix_parts, whole=whole, points=points, sources=sources)
        context = context._replace(read_matrix=reader)
    covariance = _read_or_advise(node, data, context)
    if covariance.shortfall:
        from bmcfit.experiments.data.advice import on_shortfall

        notes.append(on_shortfall(node, data, context, covariance.shortfall))
    limits = node["energy_range"].energies(2) if "energy_range" in node else None
    dropped = [column[excluded] for column in (whole.energy_low, whole.energy_high, whole.value)]
    measurement = Measurement(
        *read_bins(node, data, expected.has_scatter and expected.kind not in _OVER_SPECTRA),
        data.value,
        covariance.uncertainty,
        covariance.correlation,
        covariance.components,
        thickness=data.extras.get("thickness"),
        thickness_uncertainty=data.extras.get("thickness_uncertainty"),
        indicator_thickness=data.extras.get("indicator_thickness"),
        temperature=data.extras.get("temperature"),
        self_shielding=data.extras.get("self_shielding"),
        self_shielding_uncertainty=data.extras.get("self_shielding_uncertainty"),
        excluded=np.column_stack(dropped) if excluded.any() else None,
        notes=tuple(f"{name}: {note}" for note in notes),
        energy_range=None if limits is None else (limits[0], limits[1]),
        common=covariance.common,
        variance_law=covariance.variance_law,
        channel_width=data.extras.get("channel_width"),
    )
    return measurement, data, points


def _read_or_advise(node: Node, data: Dataset, context: Context) -> Covariance:
    try:
        return read_covariance(node, data, context)
    except UnclearError as error:
        from bmcfit.experiments.data.advice import as_lines

        raise node.key_error(f"{node.path}: {error}. {as_lines(node, data, context)}") from None


def related_experiments(experiments: Mapping[str, Node], sources: Sources) -> dict[str, str]:
    """For each experiment whose data come from one measurement with others', the first of them.

    Such are the parts of one table or EXFOR subentry, and sets that their entry correlates. Two
    EXFOR sets that hold the same counts are refused.
    """
    from_exfor = {name: node for name, node in experiments.items() if _is_exfor(node)}
    by_table: dict[str, list[str]] = {}
    for name, node in experiments.items():
        if "data" in node and "observable" in node and name not in from_exfor:
            table = node["data"].origin.prefix, node["data"].resolved(), node["observable"].value
            by_table.setdefault(repr(table), []).append(name)
    related = {name: group[0] for group in by_table.values() if len(group) > 1 for name in group}
    if len(from_exfor) < 2:
        return related
    from bmcfit.experiments.data.related import group_related

    return related | group_related(from_exfor, sources)


def exfor_entry(experiment: Node, sources: Sources) -> str | None:
    """The number of the entry, if the data are from EXFOR."""
    if not _is_exfor(experiment):
        return None
    from bmcfit.experiments.data.exfor import select_set

    return select_set(experiment["data"], sources).subentry.number[:-3]


def natural_target(experiment: Node, sources: Sources, is_denominator: bool) -> str | None:
    """The element's symbol, if the data are an EXFOR set on a natural target."""
    if not _is_exfor(experiment):
        return None
    from bmcfit.experiments.data.exfor import select_set

    quantity = select_set(experiment["data"], sources).quantity
    return quantity.terms[-1 if is_denominator else 0].natural_element if quantity else None


def _is_exfor(experiment: Node) -> bool:
    return "data" in experiment and experiment["data"].is_mapping and "exfor" in experiment["data"]


def _read_dataset(
    node: Node, expected: Expected, sources: Sources
) -> tuple[Dataset, BoolArray, list[str]]:
    """All the points, a mask of those that are of the expected quantity, and any warnings."""
    if _is_exfor(node):
        from bmcfit.experiments.data.exfor import read_exfor_data

        return read_exfor_data(node, expected, sources)
    is_cross_section = expected.unit == "b" and expected.reactions
    reaction = expected.reactions[0].name.partition("_")[0] if is_cross_section else None
    named = named_columns(node)
    data = read_table_data(node["data"], sources, expected.unit, reaction, named, expected.kind)
    return data, np.ones(len(data.value), dtype=bool), []
