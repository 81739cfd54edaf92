"""The deck's `unrecognized` and `model.defect`."""

from typing import NamedTuple

from bmcfit.deck.node import Node

LARGEST_SIZE = 0.5
"""Of a relative error that is taken to be normal."""
LENGTHS = (0.1, 100.0)
"""Of a defect, in ln E. Averages over bins would not resolve a shorter one."""


class Unrecognized(NamedTuple):
    """The relative sizes of an experiment's unstated errors. None is one to be learned."""

    normalization: float | None = 0.0
    shape: float | None = 0.0
    scatter: float | None = 0.0

    @property
    def is_asked(self) -> bool:
        return any(size != 0 for size in self)


def read_unrecognized(node: Node | None, default: Unrecognized) -> Unrecognized:
    """`auto`, `false`, or a mapping of sizes, in which those that are left out are zero."""
    if node is None:
        return default
    if node.is_mapping:
        sizes = node.mapping(Unrecognized._fields).entries()
        return Unrecognized(**{kind: _size(size) for kind, size in sizes.items()})
    if node.is_quantity:
        raise node.error(f"say which it is the size of, as in {{normalization: {node.text()}}}")
    size = _size(node)
    return Unrecognized(size, size, size)


def read_defect_size(node: Node) -> tuple[float | None, float]:
    """Its size, as in `Unrecognized`, and its correlation length in ln E."""
    if not node.is_mapping:
        return _size(node), 1.0
    node.mapping(("size", "length"))
    length = node.default("length", 1).number(positive=True)
    if not LENGTHS[0] <= length <= LENGTHS[1]:
        raise node["length"].error(
            f"this is a distance in ln E, and must be from {LENGTHS[0]:g} to {LENGTHS[1]:g}"
        )
    return _size(node.default("size", "auto")), length


def _size(node: Node) -> float | None:
    """`auto`, `false`, a percentage or a fraction."""
    if not node.is_quantity:
        is_switch = node.text().lower() in ("true", "yes", "on", "false", "no", "off")
        return None if (node.boolean() if is_switch else node.choice(("auto", "false"))) else 0.0
    text = node.text()
    if float(text.removesuffix("%") if text.endswith("%") else node.number()) == 0:
        return 0.0
    size = node.uncertainty("").amount
    if size > LARGEST_SIZE:
        hint = "" if text.endswith("%") else f": is {text}% meant?"
        raise node.error(f"a relative size can be at most {LARGEST_SIZE:.0%}{hint}")
    return size
