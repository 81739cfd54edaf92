"""The deck's `model` section: a table of model types, each read by a module of its own."""

from pkgutil import resolve_name

from bmcfit.deck.node import Node
from bmcfit.deck.sources import Sources
from bmcfit.models.base import Model

MODEL_TYPES = {
    "urr": "bmcfit.models.urr.reader:read_urr",
    "resolved": "bmcfit.models.resolved.reader:read_resolved",
    "linear": "bmcfit.models.linear:read_linear",
    "python": "bmcfit.models.own.reader:read_python",
    "command": "bmcfit.models.own.reader:read_command",
}
"""Each type's reader, `(node, sources) -> Model`, which is imported only when a deck needs it."""
ENTRY_POINTS = "bmcfit.models"
"""The group in which a package registers a function as a further type."""


def read_model(node: Node, sources: Sources) -> Model:
    if node.selector("type").text().lower() not in MODEL_TYPES:
        return _read_registered(node, sources)
    model: Model = resolve_name(MODEL_TYPES[node["type"].choice(MODEL_TYPES)])(node, sources)
    return model


def _read_registered(node: Node, sources: Sources) -> Model:
    from importlib.metadata import entry_points

    from bmcfit.models.own.reader import read_registered

    registered = entry_points(group=ENTRY_POINTS)
    entry = registered[node["type"].choice([*MODEL_TYPES, *sorted(registered.names)])]
    return read_registered(node, sources, f"{entry.module}:{entry.attr}")
