"""How a deck's levels differ from the known ones, and what the unknown ones leave in doubt."""

from collections.abc import Sequence
from typing import NamedTuple

from bmcfit.models.urr.level_table import tabulated_levels, up_to
from bmcfit.models.urr.nucleus import Level, Nucleus, same_level

_NEAR = 0.1
"""Relative. Levels of two sources that are further apart than this are different levels."""
_DOUBT = 2
"""The factor by which a level of unknown spin, or a continuum, may have more channels."""
_MOST_NAMED = 3


class Correction(NamedTuple):
    nucleus: Nucleus
    """With the known levels."""
    places: dict[int, int]
    """For each of the deck's levels that it keeps, its place there. Both count from 0."""
    differences: str


def pair_up(levels: Sequence[Level], known: Sequence[Level]) -> dict[int, int]:
    """The place in `known` of each level that is there: by equal spin first, and then by energy."""
    pairs = sorted(
        (level.state is None or level.state != other.state, gap, mine, theirs)
        for mine, level in enumerate(levels)
        for theirs, other in enumerate(known)
        if (gap := abs(level.energy - other.energy)) <= _NEAR * abs(other.energy)
        and not (level.is_lump or other.is_lump)
    )
    places: dict[int, int] = {}
    for *_, mine, theirs in pairs:
        if mine not in places and theirs not in places.values():
            places[mine] = theirs
    return places


def corrected(nucleus: Nucleus, high: float) -> Correction | None:
    """None if the table has nothing to change among the levels that open below `high` in eV.

    The deck's own stand where it only rounds an energy, where the table is unsure of a spin, and
    above the table's last single level.
    """
    table, own = tabulated_levels(nucleus.target), nucleus.levels
    if table is None or own is None:
        return None
    known = [level for level in table if not level.is_lump]
    end = known[-1].energy if known else 0.0
    places = pair_up(own, known)
    for mine, theirs in places.items():
        known[theirs] = _merged(own[mine], known[theirs], nucleus.target.excitation)
    for mine, level in enumerate(own):
        if mine not in places and level.energy > end:
            places[mine] = len(known)
            known.append(level)
    top = max(end, own[-1].energy) if own else end
    known += [level for level in table if level.is_lump and level.energy > top]
    order = sorted(range(len(known)), key=lambda place: known[place].energy)
    better = nucleus._replace(levels=tuple(known[place] for place in order))
    right, given = (each.levels_open_below(high) for each in (better, nucleus))
    lacking = [level for level in right if level not in given]
    wrong = [level for level in given if level not in right]
    if not lacking and not wrong:
        return None
    parts = [
        f"{verb} {_listed(each)}" for verb, each in (("with", lacking), ("without", wrong)) if each
    ]
    places = {mine: order.index(theirs) for mine, theirs in places.items()}
    return Correction(better, places, " and ".join(parts))


def _merged(own: Level, known: Level, isomer: float) -> Level:
    is_unsure = known.state is None or known.is_tentative
    level = own if is_unsure or own.state == known.state else known
    # An isomer's levels may have been rounded before its own energy was taken from them.
    is_rounded = any(same_level(own.energy + each, known.energy + each) for each in (0, isomer))
    return level._replace(energy=own.energy if is_rounded else known.energy)


def _listed(levels: Sequence[Level]) -> str:
    more = len(levels) - _MOST_NAMED
    return ", ".join(map(str, levels[:_MOST_NAMED])) + (f" and {more} more" if more > 0 else "")


def line_to_paste(nucleus: Nucleus, high: float) -> str:
    """The key `levels` with the table's, for energies up to `high` in eV."""
    levels = up_to(nucleus._replace(levels=tabulated_levels(nucleus.target)), high)
    return f"levels: [{', '.join(map(str, levels))}]"


def with_doubt(nucleus: Nucleus, high: float) -> Nucleus | None:
    """With more channels to the levels of unknown spin, if any opens below `high` in eV."""
    if all(level.state for level in nucleus.levels_open_below(high)):
        return None
    levels = (e if e.state else e._replace(lumped=_DOUBT * e.weight) for e in nucleus.levels or ())
    return nucleus._replace(levels=tuple(levels))
