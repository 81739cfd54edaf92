"""What stands for `max_l` and `levels` where a deck leaves them out."""

from collections.abc import Collection

from bmcfit.deck.node import Node
from bmcfit.models.urr.level_table import tabulated_levels, up_to
from bmcfit.models.urr.nucleus import Nucleus

_MARGIN = 1.25
"""An export, or a free energy scale, reaches a little beyond the deck's energies."""


def section_of(model: Node, nucleus: Nucleus) -> Node:
    return model["nuclides"][nucleus.name] if nucleus.prefix else model


def with_max_l(nucleus: Nucleus, model: Node, declared: Collection[str]) -> Nucleus:
    """Up to the highest wave that has a strength function."""
    if not nucleus.infers_max_l:
        return nucleus
    waves = (wave for wave in range(nucleus.max_l + 1) if nucleus.has(f"S{wave}", declared))
    max_l = section_of(model, nucleus).infer("max_l", max(waves, default=0)).integer()
    return nucleus._replace(max_l=max_l)


def with_levels(
    nucleus: Nucleus, model: Node, high: float | None, reactions: Collection[str], has_run: bool
) -> Nucleus:
    """The table's levels up to `high` in eV, which is None if no level is needed.

    The deck is given all of them. So its result keeps them whatever becomes of the table, and can
    be run again over a wider range.
    """
    is_tabulated = nucleus.levels == tabulated_levels(nucleus.target)
    if high is None or nucleus.levels is None:
        return nucleus._replace(levels=None) if is_tabulated else nucleus
    section = section_of(model, nucleus)
    for entry in section.default("levels", [each.in_deck for each in nucleus.levels]).sequence():
        for count in entry.sequence()[2:]:
            count.number()  # so that it is stored as one
    # A result from before this key was not held to the known levels, and must still be read.
    nucleus = nucleus._replace(accept_levels=section.default("accept_levels", has_run).boolean())
    if not is_tabulated:
        return nucleus
    named = [int(name.partition("_")[2]) for name in reactions if name.startswith("inelastic_")]
    levels = (nucleus.levels or ())[: max([len(up_to(nucleus, _MARGIN * high)), *named])]
    return nucleus._replace(levels=levels, has_tabulated_levels=True)
