"""The `model` section of type `python` or `command`. Reading it runs and imports nothing."""

import math
import os
import re
import shutil
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from bmcfit.deck.energies import read_energies
from bmcfit.deck.node import Node
from bmcfit.deck.sources import Sources, locate
from bmcfit.deck.variables import Quantity
from bmcfit.models.keys import COMMON_KEYS, read_inputs, read_masses, with_details
from bmcfit.models.own import template
from bmcfit.models.own.command import Command, find_column
from bmcfit.models.own.function import PythonFunction
from bmcfit.models.own.model import OwnModel
from bmcfit.models.own.program import Program

KEYS = (*COMMON_KEYS, "parameters", "files", "timeout", "max_runs")
ENERGY_KEYS = ("smooth", "thresholds", "resolution")
PYTHON_KEYS = (*KEYS, *ENERGY_KEYS, "batched", "derivatives", "emulate")
COMMAND_KEYS = (*KEYS, *ENERGY_KEYS, "command", "template", "output", "columns")

DEFAULT_RUNS, MAX_RUNS = 4000, 100_000
MAX_THRESHOLDS = 200
FINEST_RESOLUTION = 1e-4
_SECONDS = {"": 1, "s": 1, "min": 60, "h": 3600}
_TWO_WEEKS = 14 * 24 * 3600
_LOWEST, _HIGHEST = 1e-5, 1e10
"""eV. The energies between which `resolution` cuts averages."""


class _Files:
    """Copies of the deck's files, side by side as the model will find them."""

    def __init__(self, node: Node, sources: Sources) -> None:
        self.contents: dict[str, bytes] = {}
        self._sources = sources
        for item in node["files"].sequence() if "files" in node else ():
            self.add(item)

    def add(self, node: Node) -> str:
        name, content = Path(node.text()).name, self._sources.read(node).content
        if self.contents.setdefault(name, content) != content:
            raise node.error(f"the model's files go in one folder, and two are called {name}")
        return name

    def add_part(self, node: Node, path: str, before: str = "", after: str = "") -> str:
        """A file whose `path` is only part of the node's text."""
        file = Node(path, node.position, node.origin, node.path)
        name = self.add(file)
        node.typed = f"{before}{file.typed or path}{after}"
        node.stored_as = f"{before}{file.stored_as}{after}"
        return name


def read_python(node: Node, sources: Sources) -> OwnModel:
    written = node.mapping((*PYTHON_KEYS, "function"))["function"]
    place, _, name = written.text().rpartition(":")
    if not place or not _is_dotted(name):
        raise written.error("expected FILE.py:FUNCTION, or MODULE:FUNCTION for an installed one")
    files = _Files(node, sources)
    if not place.endswith(".py"):
        return _function_model(node, written, f"{place}:{name}", files, installed=True)
    module = files.add_part(written, place, after=f":{name}").removesuffix(".py")
    if "." in module:
        raise written.error(f"Python cannot import {module}.py: rename it with only one dot")
    return _function_model(node, written, f"{module}:{name}", files, installed=False)


def read_registered(node: Node, sources: Sources, function: str) -> OwnModel:
    """A type that a package has registered as `module:function`."""
    files = _Files(node.mapping(PYTHON_KEYS), sources)
    return _function_model(node, node["type"], function, files, installed=True)


def _function_model(
    node: Node, written: Node, name: str, files: _Files, installed: bool
) -> OwnModel:
    batched = node.default("batched", False).boolean()
    function = PythonFunction(name, batched, node.default("derivatives", False).boolean())
    paths = _package(written, name.partition(":")[0]) if installed else ()
    program = Program(name, function, files.contents, paths, _timeout(node))
    emulate = node.infer("emulate", not batched).boolean()
    return _model(node, program, read_inputs(node["parameters"]), emulate)


def _is_dotted(name: str) -> bool:
    return all(part.isidentifier() for part in name.split("."))


def _package(node: Node, module: str) -> tuple[Path, ...]:
    """Where a module's whole package lies. Looking for a top-level name imports nothing."""
    try:
        spec = find_spec(module.partition(".")[0]) if _is_dotted(module) else None
    except ValueError:
        spec = None
    if spec is None or not (spec.has_location or spec.submodule_search_locations):
        raise node.error(f"no module {module} is installed; for a file, write {module}.py")
    return tuple(map(Path, spec.submodule_search_locations or [str(spec.origin)]))


def read_command(node: Node, sources: Sources) -> OwnModel:
    files = _Files(node.mapping(COMMAND_KEYS), sources)
    templates, fields = _read_templates(node["template"], sources)
    output = _plain_name(node["output"], node["output"].text()) if "output" in node else None
    for name in filter(None, (*templates, output)):
        if name in files.contents or (name == output and name in templates):
            raise node.key_error(f"'{name}' may be only one of a template, the output and a file")
    columns = None
    if "columns" in node:
        columns = [item.text() for item in node["columns"].sequence()]
        with node["columns"].blame():
            find_column(columns, "energy", "eV")
    arguments, installed = _read_arguments(node["command"], files, {*templates, output})
    command = Command(arguments, templates, output, columns)
    label = " ".join(Path(each).name or each for each in arguments)
    program = Program(f"'{label[:80]}'", command, files.contents, installed, _timeout(node), fields)
    own = (*template.ENERGY_FIELDS, template.COUNT_FIELD)
    names = list(dict.fromkeys(field.name for field in fields if field.name not in own))
    return _model(node, program, with_details(node, names, "any template"), emulate=True)


def _read_templates(
    node: Node, sources: Sources
) -> tuple[dict[str, bytes], tuple[template.Placeholder, ...]]:
    """The templates by the names that they get, and their fields."""
    entries = node.entries() if node.is_mapping else {Path(node.text()).name: node}
    if not entries:
        raise node.error("expected at least one template")
    templates = {}
    fields: list[template.Placeholder] = []
    for name, item in entries.items():
        source = sources.read(item)
        templates[_plain_name(item, name)] = source.content
        fields += template.fields(source.content, source.name)
    return templates, tuple(fields)


def _plain_name(node: Node, name: str) -> str:
    if Path(name).is_absolute() or ".." in Path(name).parts or not Path(name).parts:
        raise node.error(f"expected the name of a file in the run's own folder, not '{name}'")
    return name


def _read_arguments(
    node: Node, files: _Files, made: set[str | None]
) -> tuple[list[str], tuple[Path, ...]]:
    """An argument that names a file of the deck's brings it along. An absolute path is watched."""
    if not node.is_list or not node.sequence():
        raise node.error("expected a list such as [talys, input]: no shell splits it into words")
    arguments, installed = [], []
    for index, item in enumerate(node.sequence()):
        text = item.text()
        if index == 0 and ("/" not in text or Path(text).is_absolute()):
            # Checking a deck, or reading a result, must not need the program.
            found = shutil.which(text)
            installed.append(Path(found).absolute() if found else Path(text))
        elif Path(text).is_absolute():
            if _is_file(Path(text)):
                installed.append(Path(text))
        elif index == 0:
            text = "./" + files.add_part(item, text.removeprefix("./"), before="./")
        elif text and text not in made and _is_beside(item):
            text = files.add(item)
        arguments.append(text)
    return arguments, tuple(installed)


def _is_beside(node: Node) -> bool:
    stored = node.origin.stored
    return _is_file(locate(node)) if stored is None else node.text() in stored


def _is_file(path: Path) -> bool:
    """Any argument is tried, even one that is too long for a name."""
    return os.path.isfile(path)  # noqa: PTH113


def _timeout(owner: Node) -> float:
    node = owner.default("timeout", "1 h")
    match = re.fullmatch(r"(\d+\.?\d*|\.\d+) *(s|min|h|)", node.text())
    if match is None or not 0 < (seconds := float(match[1]) * _SECONDS[match[2]]) <= _TWO_WEEKS:
        raise node.error("expected a time such as 30 s, 10 min or 2 h, of at most two weeks")
    return seconds


def _model(node: Node, program: Program, inputs: dict[str, Quantity], emulate: bool) -> OwnModel:
    model = OwnModel(read_masses(node), program, inputs)
    model.smooth, model.emulate = node.default("smooth", False).boolean(), emulate
    if "thresholds" in node:
        thresholds = read_energies(node["thresholds"], MAX_THRESHOLDS)
        model.common_thresholds = sorted(set(thresholds.tolist()))
    if "resolution" in node:
        model.kinks = _cuts(node["resolution"])
    if emulate:
        model.max_runs = node.infer("max_runs", DEFAULT_RUNS).integer(1, MAX_RUNS)
    return model


def _cuts(node: Node) -> list[float]:
    step, relative = node.uncertainty("")
    if not relative or step < FINEST_RESOLUTION:
        raise node.error(f"expected a percentage of the energy, from {FINEST_RESOLUTION:.2%} up")
    cuts: list[float] = np.exp(np.arange(math.log(_LOWEST), math.log(_HIGHEST), step)).tolist()
    return cuts
