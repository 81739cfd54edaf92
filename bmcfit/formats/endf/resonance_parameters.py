"""Writing resolved ranges into MF2: new values in a tape's own range, or a whole new range."""

from collections.abc import Sequence

import numpy as np
from endf_parserpy.utils.math_utils import EndfFloat

from bmcfit.arrays import Array
from bmcfit.errors import InputError
from bmcfit.formats.endf.level_lists import (
    R_MATRIX_LIMITED,
    REICH_MOORE,
    RESOLVED,
    RangeParameters,
    capture_first,
    level_lists,
    parameter_keys,
)
from bmcfit.formats.endf.matrix_text import precise_field
from bmcfit.formats.endf.records import number
from bmcfit.formats.endf.resonances import (
    FIRST_CHANNEL,
    FM,
    FORMALISMS,
    SpinGroup,
    conventional_radius,
)
from bmcfit.formats.endf.tape import LOWEST_ENERGY, Section
from bmcfit.formats.endf.writing import rounded

PLACEHOLDER_WIDTH = 1e-20
"""In eV. RECONR leaves out the hard sphere of a wave with no levels, so that gets one this weak."""
_PLACEHOLDER_ENERGY = -1e3
_SAME_RADIUS = 1e-7


def precise(value: float) -> EndfFloat:
    """The number with as many digits as its field can hold."""
    text = precise_field(value)
    return EndfFloat(number(text), text)


def with_levels(parameters: RangeParameters, values: Array) -> Section:
    """The range with these `values`. Those that are as before keep their digits."""
    lrf, lists, start = parameters.fields["LRF"], [], 0
    for listed, old in zip(parameters.lists, parameters.tables, strict=True):
        new, start = values[start : start + old.size].reshape(old.shape[::-1]).T, start + old.size
        if np.array_equal(new, old):
            lists.append(listed)
            continue
        keys = parameter_keys(lrf) if lrf != R_MATRIX_LIMITED else ()
        rows = [
            list(row) for row in [listed[key] for key in keys] or [listed["ER"], *listed["GAM"]]
        ]
        for row, level in zip(*(new != old).nonzero(), strict=True):
            rows[row][level] = precise(new[row, level])
        changed = dict(zip(keys, rows, strict=True)) if keys else {"ER": rows[0], "GAM": rows[1:]}
        if lrf < REICH_MOORE:
            changed["GT"] = totals = list(listed["GT"])
            for level in np.flatnonzero((new != old)[1:].any(axis=0)):
                competitive = float(totals[level]) - old[1:, level].sum() if listed["LRX"] else 0.0
                totals[level] = precise(new[1:, level].sum() + competitive)
        lists.append(listed | changed)
    return _with_lists(parameters.fields, lists)


def with_radii(fields: Section, groups: Sequence[SpinGroup]) -> Section:
    """The range with the radii of its spin `groups`, or a refusal if its LRF cannot hold them."""
    lists = level_lists(fields)
    if fields["LRF"] == R_MATRIX_LIMITED:
        pairs = zip(lists, groups, strict=True)
        return _with_lists(fields, [_with_channel_radii(fields, *pair) for pair in pairs])
    neutrons = {group.channels[0].wave: group.channels[0] for group in groups}
    own = [neutrons[listed["L"]] for listed in lists]
    # For s waves the channel radius has no effect.
    higher = [channel for channel in own if channel.wave]
    conventional = conventional_radius(groups[0].awr)
    choices = {
        0: all(_is_same(each.radius, conventional) for each in higher),
        1: all(_is_same(each.radius, each.scattering_radius) for each in higher),
    }
    if not any(choices.values()):
        raise InputError(
            f"LRF={fields['LRF']} has no place for a `channel_radius` of its own: that must be the "
            f"scattering radius, or else {conventional:.8g} fm"
        )
    fields = fields | {"NAPS": fields["NAPS"] if choices[fields["NAPS"]] else 1 - fields["NAPS"]}
    radii = [each.scattering_radius for each in own]
    if len(set(radii)) == 1 and not any(float(each.get("APL", 0)) for each in lists):
        return fields | {"AP": _radius(fields["AP"], radii[0])}
    if fields["LRF"] != REICH_MOORE:
        raise InputError(
            f"LRF={fields['LRF']} has one scattering radius for all waves: set "
            "`scattering_radius`, and not that of one wave"
        )
    if float(lists[0]["APL"]) in (0, float(fields["AP"])):
        fields["AP"] = _radius(fields["AP"], radii[0])
    pairs_by_wave = zip(lists, radii, strict=True)
    return _with_lists(
        fields, [each | {"APL": _radius(each["APL"], r)} for each, r in pairs_by_wave]
    )


def new_range(groups: Sequence[SpinGroup], target_spin: float, high: float) -> Section:
    """With LRF = 1, 2 or 3, from the lowest energy to `high`. The groups have one formalism."""
    formalism = next(group.formalism for group in groups if group.levels.size)
    lrf = next(each for each in FORMALISMS if FORMALISMS[each] == formalism)
    waves = sorted({group.channels[0].wave for group in groups})
    lists = [
        _new_list(
            lrf, wave, [each for each in groups if each.channels[0].wave == wave], target_spin
        )
        for wave in waves
    ]
    fields = {"EL": LOWEST_ENERGY, "EH": high, "LRU": RESOLVED, "LRF": lrf, "NRO": 0, "NAPS": 1}
    fields |= {"SPI": target_spin, "AP": 0.0, "LAD": 0, "NLS": len(lists), "NLSC": len(lists)}
    return with_radii(_with_lists(fields, lists), groups)


def _new_list(lrf: int, wave: int, groups: Sequence[SpinGroup], target_spin: float) -> Section:
    keys = parameter_keys(lrf)
    columns = []
    for group in groups:
        table = np.zeros((len(keys), group.levels.shape[1]))
        table[capture_first({"LRF": lrf}, {})[: len(group.levels)]] = group.levels
        columns += [(*level, group.spin) for level in table.T.tolist()]
    placeholder = [_PLACEHOLDER_ENERGY, PLACEHOLDER_WIDTH, PLACEHOLDER_WIDTH, 0.0, 0.0][: len(keys)]
    rows = np.array(sorted(columns) or [(*placeholder, target_spin + wave + 0.5)]).T
    named = dict(zip((*keys, "AJ"), rows, strict=True))
    named |= {"GT": rows[1:-1].sum(axis=0)} if lrf < REICH_MOORE else {}
    head = {"APL": 0.0, "QX": 0.0, "L": wave, "LRX": 0, "NRS": rows.shape[1]}
    head["AWRI"] = float(rounded(np.array(groups[0].awr)))
    return head | {key: [*map(precise, row)] for key, row in named.items()}


def _with_channel_radii(fields: Section, listed: Section, group: SpinGroup) -> Section:
    true, effective = list(listed["APT"]), list(listed["APE"])
    rows = capture_first(fields, listed)[FIRST_CHANNEL:]
    for row, channel in zip(rows, group.channels, strict=True):
        if channel.reaction != "fission":
            true[row - 1] = _radius(true[row - 1], channel.radius)
            effective[row - 1] = _radius(effective[row - 1], channel.scattering_radius)
    return listed | {"APT": true, "APE": effective}


def _with_lists(fields: Section, lists: list[Section]) -> Section:
    return fields | {"j_group" if fields["LRF"] == R_MATRIX_LIMITED else "l_group": lists}


def _radius(old: EndfFloat | float, new: float) -> EndfFloat | float:
    """The field for a radius in fm."""
    return old if FM * float(old) == new else precise(new / FM)


def _is_same(first: float, second: float) -> bool:
    return abs(first - second) <= _SAME_RADIUS * second
