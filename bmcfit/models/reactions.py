"""Reactions, as decks and tables name them."""

from collections.abc import Collection, Mapping

from bmcfit.deck.node import Node
from bmcfit.deck.variables import Variables
from bmcfit.errors import InputError, spelling_hint, suggestion
from bmcfit.models.base import Model, Reaction

REACTIONS = ("total", "elastic", "capture", "fission", "inelastic", "inelastic_1")
SUMS = {
    "absorption": ("capture", "fission"),
    "scattering": ("elastic", "inelastic"),
    "nonelastic": ("capture", "fission", "inelastic"),
}
"""Cross sections that are sums of those reactions."""


class SampleCrossSection(dict[Reaction, float]):
    """A cross section per atom of a sample: the model's reactions, each with its atom fraction."""

    def __init__(self, parts: Mapping[Reaction, float], named: Mapping[Reaction, float]) -> None:
        super().__init__(parts)
        self.named = named
        """The same with one reaction for each nuclide, under the deck's name for it."""
        self.chief = max(named, key=named.__getitem__)
        """That of the most abundant nuclide."""


def _is_usual(text: str) -> bool:
    return text.lower() in REACTIONS or text.lower().startswith("inelastic_")


def reaction_name(text: str) -> str:
    """The usual names may be written in any letter case."""
    return text.lower() if _is_usual(text) else text


def split_reaction(text: str, nuclides: Collection[str]) -> tuple[str, str]:
    """The nuclide and reaction of `U-238.capture`. For `capture` alone, the nuclide is empty."""
    nuclide, _, name = text.rpartition(".")
    if nuclide and nuclide not in nuclides:
        raise InputError(f"unknown nuclide '{nuclide}'{suggestion(nuclide, nuclides)}")
    if not name:
        raise InputError(f"expected a reaction such as capture or U-238.capture, not '{text}'")
    return nuclide, reaction_name(name)


def read_in_sample(
    node: Node,
    fractions: Mapping[str, float],
    model: Model,
    variables: Variables,
    text: str | None = None,
) -> SampleCrossSection:
    """The reaction or sum that `text`, or else `node`, names, for these atom fractions."""
    text = text or node.text()
    parts, named = {}, {}
    for nuclide, fraction in fractions.items():
        if text.lower() not in SUMS or _gives(model, Reaction(nuclide, text), variables):
            whole = read_reaction(node, nuclide, model, variables, text)
            parts[whole] = named[whole] = fraction
            continue
        whole = Reaction(nuclide, text.lower())
        named[whole] = fraction
        parts |= dict.fromkeys(_parts_of(whole, node, model, variables), fraction)
    return SampleCrossSection(parts, named)


def _gives(model: Model, reaction: Reaction, variables: Variables) -> bool:
    try:
        model.quantities([reaction], variables.declared)
    except InputError:
        return False
    return True


def _parts_of(whole: Reaction, node: Node, model: Model, variables: Variables) -> list[Reaction]:
    """A part may be left out only by a model that knows the nuclide to have none of it."""
    present = ("elastic", *model.partials(whole.nuclide, SUMS[whole.name]))
    names = [name for name in SUMS[whole.name] if name in present]
    try:
        return [read_reaction(node, whole.nuclide, model, variables, name) for name in names]
    except InputError as error:
        cause = f"{whole.name} is {' + '.join(names)}: {error.cause}"
        raise InputError(cause, error.position) from None


def read_reaction(
    node: Node, nuclide: str, model: Model, variables: Variables, text: str | None = None
) -> Reaction:
    """The reaction that `text`, or else `node`, names. The model must be able to give it."""
    text = text or node.text()
    reaction = Reaction(nuclide, reaction_name(text))
    try:
        model.quantities([reaction], variables.declared)
    except InputError as error:
        hint = (
            ""
            if _is_usual(text) or text.lower() in SUMS
            else spelling_hint(text, (*REACTIONS, *SUMS))
        )
        cause = f"unknown reaction '{text}'{hint}" if hint else error.cause
        raise (error if error.position else node.error(cause)) from None
    return reaction
