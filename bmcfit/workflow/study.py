"""From a deck or a stored result to a checked study, and on to a problem for the solvers."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from bmcfit.deck import document
from bmcfit.deck.loading import SECTIONS, Deck, load_deck, stored_deck
from bmcfit.deck.node import Node
from bmcfit.deck.solver import read_settings
from bmcfit.deck.sources import Source, Sources
from bmcfit.deck.variables import Variables
from bmcfit.experiments.assemble import Assembly, assemble
from bmcfit.experiments.data.repeats import check_no_repeats
from bmcfit.experiments.design import Design
from bmcfit.experiments.reader import read_design
from bmcfit.inference.settings import Settings
from bmcfit.inference.solve import check
from bmcfit.models.types import read_model
from bmcfit.results import storage
from bmcfit.results.record import Result


class Study(NamedTuple):
    """What a deck asks for."""

    root: Node
    title: str
    design: Design
    settings: Settings
    units: tuple[str, ...]
    """Of `design.names`."""
    inputs: Mapping[str, bytes]
    """Every file that was read, by its name in `stored_deck`."""
    defaults: tuple[str, ...]
    """What the model assumes where the deck is silent, such as "Rinf1 = 0"."""
    warnings: tuple[str, ...]
    """About the priors and the data."""

    def resolved_deck(self) -> str:
        """The deck with its defaults, which can stand in the original's place."""
        return _text(self.root.resolved()) + self._assumptions()

    def stored_deck(self) -> str:
        """The deck with its defaults, naming no file but `inputs`."""
        return _text(self.root.resolved(stored=True), without="output") + self._assumptions()

    def written_deck(self) -> str:
        """The same without what was inferred, which may not hold once a key is changed."""
        return _text(self.root.resolved(stored=True, inferred=False), without="output")

    def _assumptions(self) -> str:
        return "".join(f"# The model assumes {default}\n" for default in self.defaults)


def _text(sections: Mapping[str, object], without: str = "") -> str:
    return document.dump({k: sections[k] for k in SECTIONS if k in sections and k != without})


def read_study(root: Node, has_run: bool = False) -> Study:
    """Check every section, and read every file that the deck names. It `has_run` if a result's."""
    title = root["title"].text() if "title" in root and root["title"].value is not None else ""
    root["model"].entries()
    sources = Sources()
    model = read_model(root["model"], sources)
    from_files = model.declare(root)
    for section in ("parameters", "experiments"):
        root[section].entries()
    variables = Variables(root, from_files)
    design = read_design(root, model, variables, sources, has_run)
    check_no_repeats(root["experiments"], design.experiments)
    settings = read_settings(root.default("solver", {}), len(design.names))
    units = tuple(variables.units[name] for name in design.names)
    defaults = design.model.model.defaults(design.reactions, design.model.fixed | design.model.free)
    warnings = (*variables.warnings.values(), *_data_warnings(design))
    return Study(root, title, design, settings, units, sources.inputs, tuple(defaults), warnings)


def _data_warnings(design: Design) -> list[str]:
    if not design.experiments:
        return ["there are no experiments, so the posterior is the prior"]
    return [note for each in design.experiments for note in each.measurement.notes]


def open_deck(source: Path | Source, overrides: Sequence[str] = ()) -> Deck:
    """The deck in a YAML file, in a result or in this text, with each `KEY=VALUE` applied."""
    return load_deck(source, overrides, _deck_and_inputs)


def open_study(source: Path | Source, overrides: Sequence[str] = ()) -> Study:
    """The same, checked and with its data read. The model is not run."""
    return read_study(open_deck(source, overrides).root)


def study_of(result: Result, name: str = "result") -> Study:
    """The study that gave a result, from what the result holds. Messages call it `name`."""
    study = read_study(stored_deck(result.deck, result.inputs, name), has_run=True)
    design, mean, std = study.design, result.joint.mean, result.joint.std
    if (surfaces := design.model.surfaces) is not None:
        design = design.with_surfaces(surfaces.around(mean, std))
    if (focus := design.model.focus) is not None:
        design = design.with_focus(focus.including(mean, std))
    return study._replace(design=design)


def accepted(study: Study) -> Assembly:
    """The problem, once the study's solver is known to accept it. This may run the model."""
    with study.root["experiments"].blame():
        assembly = assemble(study.design)
    with study.root["solver"].blame():
        check(assembly.problem, study.settings)
    return assembly


def prepare(study: Study) -> Assembly:
    """The same, with whatever depends on a first fit."""
    assembly = accepted(study)
    with study.root["solver"].blame():
        if study.design.model.surfaces is not None:
            from bmcfit.experiments.shielding.centring import centred

            assembly = centred(assembly, study.settings.nuisance)
        if study.design.model.focus is not None:
            from bmcfit.experiments.resonances.level_search import focused

            assembly = focused(assembly, study.settings.nuisance)
    return assembly


def _deck_and_inputs(path: Path) -> tuple[str, Mapping[str, bytes]]:
    result = storage.load(path)
    return result.written_deck or result.deck, result.inputs
