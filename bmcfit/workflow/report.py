"""From stored results to a report's files."""

from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from itertools import chain
from pathlib import Path
from typing import Literal

from bmcfit.errors import BmcfitError, InputError, suggestion
from bmcfit.formats.files import make_folder
from bmcfit.formats.replacing import check_replaceable, replace
from bmcfit.results import storage
from bmcfit.results.csv_files import encode
from bmcfit.results.record import Gaussian, Result
from bmcfit.results.report.bands import model_panels, stored_panels
from bmcfit.results.report.comparison import HEADER, LibraryComparison, csv_rows
from bmcfit.results.report.entry import ReportedResult, parameter_labels
from bmcfit.workflow.run import run_study
from bmcfit.workflow.study import Study, study_of

MAX_RESULTS = 8
MAX_CORNER = 12


def write_report(
    paths: Sequence[Path],
    output: Path,
    folder: Path | None = None,
    formats: Sequence[str] = (),
    parameters: Sequence[str] = (),
    tapes: Sequence[Path] = (),
    table: Path | None = None,
) -> None:
    """Write the page to `output`, and its figures in each of `formats` to `folder`.

    The evaluations on the `tapes` are set beside the fits, and their ratios written to `table`.
    """
    if find_spec("matplotlib") is None:
        raise InputError(
            "a report needs matplotlib: run `pip install matplotlib`, which is the extra [plot]"
        )
    if len(paths) > MAX_RESULTS:
        raise InputError(f"a report overlays at most {MAX_RESULTS} results, and not {len(paths)}")
    check_replaceable(output, "html")
    if table is not None:
        check_replaceable(table, "csv")
        if table.resolve() == output.resolve():
            raise InputError(f"the page and the table cannot both be {output}")
    results = dict(zip(_labels(paths), map(storage.load, paths), strict=True))
    comparisons = _comparisons(results, tapes) if tapes else {}
    entries = [
        make_entry(label, result)._replace(comparisons=comparisons.get(label, ()))
        for label, result in results.items()
    ]
    _check_parameters(parameters, entries)

    from bmcfit.results.report.page import make_report

    report = make_report(entries, parameters, formats)
    if folder is not None:
        _write_figures(folder, report.figures)
    replace(output, "html", report.page)
    if table is not None:
        rows = (csv_rows(e.label, e.result.converged, e.comparisons) for e in entries)
        replace(table, "csv", encode(chain([HEADER], *rows)))


def _comparisons(
    results: Mapping[str, Result], tapes: Sequence[Path]
) -> dict[str, list[LibraryComparison]]:
    from bmcfit.results.report import libraries

    designs = {label: study_of(result, label).design for label, result in results.items()}
    names = (libraries.nuclide_names(design.model.model) for design in designs.values())
    nuclides = list(dict.fromkeys(name for each in names for name in each.values()))
    if not nuclides:
        raise InputError("no tape can be matched, since the deck's model names no `target` nuclide")
    tapes = list({tape.resolve(): tape for tape in tapes}.values())
    files = dict(zip(tapes, _labels(tapes, "name"), strict=True))
    found = libraries.read_libraries(files, nuclides)
    compared = {name: libraries.compare(results[name], designs[name], found) for name in results}
    shown = {each.nuclide for own in compared.values() for each in own}
    for library in found:
        if library.nuclide not in shown:
            raise library.material.error(
                f"the fit has no group cross section of {library.nuclide} to set beside this tape: "
                "give its deck `predict.groups`, and run it again"
            )
    return compared


def make_entry(label: str, result: Result) -> ReportedResult:
    """A result with its bands and its GLS answer, for which the model is run again."""
    stored = ReportedResult(label, result, stored_panels(result), result.gls_fit, "fit")
    if not result.nuisance.names:
        stored = stored._replace(gls_treatment=result.treatment)

    def only_stored(cause: str) -> ReportedResult:
        return stored._replace(remark=f"{cause}, so only stored values are drawn.")

    needs_gls = result.samples is not None and stored.gls_treatment != result.treatment
    if result.has_levels and not (needs_gls and len(result.parameters.names) <= MAX_CORNER):
        return stored
    try:
        study = study_of(result, label)
        if study.design.model.model.runs_code:
            return only_stored("A report does not run the code that a deck names")
        panels = stored.panels if result.has_levels else model_panels(result, study.design)
        entry = stored._replace(panels=panels)
    except BmcfitError as error:
        return only_stored(f"The model could not be run again ({error})")
    if needs_gls and (gls := _gls(study)):
        return entry._replace(gls=gls, gls_treatment=result.treatment)
    return entry


def _gls(study: Study) -> Gaussian | None:
    """GLS's answer under the study's own treatment, if it has one: not every likelihood does."""
    study = study._replace(settings=study.settings._replace(method="gls"))
    try:
        posterior = run_study(study).posterior
    except BmcfitError:
        return None
    return Gaussian(posterior.mean, posterior.std, posterior.covariance)


def _labels(paths: Sequence[Path], part: Literal["stem", "name"] = "stem") -> list[str]:
    """The shortest names that tell the files apart."""
    names: list[str] = [getattr(path, part) for path in paths]
    longer = [f"{p.resolve().parent.name}/{name}" for p, name in zip(paths, names, strict=True)]
    for labels in (names, longer):
        if len(set(labels)) == len(labels):
            return labels
    return [f"{number}: {name}" for number, name in enumerate(names, 1)]


def _check_parameters(parameters: Sequence[str], entries: Sequence[ReportedResult]) -> None:
    known = parameter_labels(entries)
    for name in parameters:
        if name not in known:
            raise InputError(f"there is no parameter '{name}'{suggestion(name, known)}")
    if len(parameters) > MAX_CORNER:
        raise InputError(f"a corner plot shows at most {MAX_CORNER} parameters")


def _write_figures(folder: Path, figures: Mapping[str, bytes]) -> None:
    make_folder(folder)
    kinds = {name: name.rpartition(".")[2] for name in figures}
    for name, kind in kinds.items():
        check_replaceable(folder / name, kind)
    for name, kind in kinds.items():
        replace(folder / name, kind, figures[name])
