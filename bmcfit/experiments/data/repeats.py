"""The same data twice, which would shrink the posterior for nothing."""

from collections.abc import Sequence

import numpy as np

from bmcfit.arrays import IntArray
from bmcfit.deck.node import Node
from bmcfit.experiments.data.measurement import Measurement
from bmcfit.experiments.experiment import Experiment
from bmcfit.formats.dataset import Dataset

_CHANCE_MATCHES = 2
"""How many points two independent measurements, rounded to a few digits, may well share."""
_EXFOR_COPIES = 0.1
"""The share of an EXFOR set's rows that may be copies. Entries cannot be mended, and rounding or a
slip in print leaves a few in some. Of 18,303 neutron sets, this refuses four."""


def check_no_copied_rows(data: Dataset, from_exfor: bool) -> None:
    """Refuse rows that equal others in every number. The points are in ascending order.

    Measurements that were repeated at one energy can agree by chance, but then more of them differ.
    """
    tied = data.energy_low[1:] == data.energy_low[:-1]
    if not tied.any():
        return
    allowed = _EXFOR_COPIES * len(data.value) if from_exfor else 0
    data = data.take(np.flatnonzero(np.append(tied, False) | np.append(False, tied)))
    errors = (column.values for column in data.uncertainties)
    columns = data.energy_low, data.energy_high, data.value, *errors, *data.extras.values()
    rows = np.nan_to_num(np.array(columns))
    order = np.lexsort(rows[::-1])
    equal = rows[:, order[1:]] == rows[:, order[:-1]]
    is_copy, same_energy = equal.all(axis=0), equal[:2].all(axis=0)
    count = int(is_copy.sum())
    if 2 * count <= same_energy.sum() or count <= allowed:
        return
    copies, originals = order[1:][is_copy], order[:-1][is_copy]
    first = int(np.argmin(data.lines[copies]))
    raise data.error(
        copies[first],
        f"the same data twice: this row repeats that on line {data.lines[originals[first]]}"
        f"{f', and {count} rows in all are copies' if count > 1 else ''}. "
        "Delete each copy, or list its line under `exclude`",
    )


def check_no_repeats(experiments: Node, read: Sequence[Experiment]) -> None:
    """Refuse two experiments that hold the same measurement, in whole or in part.

    Points are compared, and not file names, so a copy in another file or unit is found too.
    """
    if len(read) < 2:
        return
    _check_signatures(experiments, read)
    measurements = {each.name: _unbinned(each.measurement) for each in read}
    names = list(measurements)
    for earlier, later, count in _shared_points(list(measurements.values())):
        first, second = names[earlier], names[later]
        if _is_repeat(count, measurements[first], measurements[second]) or (
            _data(experiments[first]) == _data(experiments[second])
        ):
            points = "the same point" if count == 1 else f"{count} of the same points"
            raise experiments[second].key_error(
                f"the same data twice: '{second}' has {points} as '{first}' "
                f"({experiments[first].key_position}); remove one, or give them energy ranges "
                "that do not meet"
            )


def _unbinned(measurement: Measurement) -> Measurement:
    return measurement.binning.channels if measurement.binning else measurement


def _check_signatures(experiments: Node, read: Sequence[Experiment]) -> None:
    """For the observables whose points alone cannot tell one experiment from another."""
    seen: dict[object, str] = {}
    for each in read:
        if (signature := each.observable.signature()) is None:
            continue
        key = each.measurement.value.tobytes(), signature
        if (first := seen.setdefault(key, each.name)) != each.name:
            raise experiments[each.name].key_error(
                f"the same data twice: '{each.name}' has the measured value and the sensitivities "
                f"of '{first}' ({experiments[first].key_position}); remove one"
            )


def _data(experiment: Node) -> object:
    return experiment["data"].resolved(stored=True) if "data" in experiment else object()


def _is_repeat(count: int, first: Measurement, second: Measurement) -> bool:
    """Whether most points agree, over the energies that both cover."""
    middles = [(each.energy_low + each.energy_high) / 2 for each in (first, second)]
    low = max(energies.min() for energies in middles) * (1 - 1e-9)
    high = min(energies.max() for energies in middles) * (1 + 1e-9)
    common = min(((energies >= low) & (energies <= high)).sum() for energies in middles)
    identical = count == len(first.value) == len(second.value) > 1
    return identical or (count > _CHANCE_MATCHES and bool(2 * count > common))


def _shared_points(measurements: list[Measurement]) -> list[tuple[int, int, int]]:
    """For each pair with points in common: the earlier, the later, and how many."""
    owner: IntArray = np.repeat(np.arange(len(measurements)), [len(m.value) for m in measurements])
    # Single precision forgives the rounding of a change of units.
    pairs = np.empty((len(owner), 2), np.float32)
    with np.errstate(over="ignore"):
        pairs[:, 0] = np.concatenate([m.energy_low + m.energy_high for m in measurements])
        pairs[:, 1] = np.concatenate([m.value for m in measurements])
    keys = pairs.view(np.int64)[:, 0]
    order = keys.argsort(kind="stable")
    keys, owner = keys[order], owner[order]
    same = (keys[1:] == keys[:-1]) & (owner[1:] != owner[:-1])
    if not same.any():
        return []
    couples = np.stack([owner[:-1][same], owner[1:][same]], axis=1)
    distinct, counts = np.unique(couples, axis=0, return_counts=True)
    return [(i, j, count) for (i, j), count in zip(distinct.tolist(), counts.tolist(), strict=True)]
