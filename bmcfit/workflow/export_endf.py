"""Exporting a result as ENDF-6: one tape, or a folder of several nuclides' or of random ones."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from bmcfit.arrays import Array
from bmcfit.errors import InputError
from bmcfit.formats.endf.covariances import FactorRows
from bmcfit.formats.folders import check_folder, write_folder
from bmcfit.formats.replacing import check_replaceable, replace
from bmcfit.results.endf import base, description
from bmcfit.results.endf.cross_section_covariance import add_covariance, relative_factors
from bmcfit.results.endf.evaluation import Evaluation
from bmcfit.results.endf.options import EndfOptions
from bmcfit.results.endf.parameter_covariance import add_parameter_covariance
from bmcfit.results.endf.plan import ExportPlan
from bmcfit.results.record import Result
from bmcfit.workflow.study import study_of


def export_endf(result: Result, source: Path, output: Path, options: EndfOptions) -> list[str]:
    """Write the tape or tapes, and say what they hold. `source` is the result's file."""
    options.check()
    design = study_of(result, str(source)).design
    in_folder = options.random or options.takes_all(design.model.model.nuclides)
    if in_folder:
        check_folder(output)
    else:
        _check_file(output, options.template)
    plan = ExportPlan(result, design, options)
    report: list[str] = []
    if options.random:
        seed = result.seed if options.seed is None else options.seed
        tapes = _random_tapes(result, plan, plan.joint.draws(options.random, seed), report)
    else:
        tapes = _mean_tapes(result, plan, options.kind, report)
    if not in_folder:
        ((_, tape),) = tapes
        replace(output, "tape", tape)
        return [*report, f"Wrote {output}"]
    write_folder(output, tapes)
    count = len(plan.chosen) * (options.random or 1)
    files = f"{count} files" if count > 1 else "one file"
    return [*report, *plan.warnings(), f"Wrote {files} in {output}"]


def _mean_tapes(
    result: Result, plan: ExportPlan, kind: str, report: list[str]
) -> Iterator[tuple[str, bytes]]:
    """Each chosen nuclide's file name and tape. What they say of themselves joins the `report`."""
    evaluations, factors = plan.evaluations, {}
    if kind == "mf33":
        factors = dict(zip(evaluations, relative_factors([*evaluations.values()]), strict=True))
    for key in plan.chosen:
        evaluation = evaluations[key]
        mean = evaluation.mean(evaluation.energies)
        notes = [*_describe(result, plan, key, mean)]
        material = evaluation.filled(evaluation.spread.mean, mean)
        written: list[FactorRows] = []
        if kind == "mf33":
            partners = plan.partners(key)
            others = [factors[each] for each in partners]
            written = [add_covariance(evaluation, material, factors[key], others), *others]
            intervals = len(factors[key].middles)
            notes.append(f"MF33: covariances across these reactions, on {intervals} intervals.")
            notes += description.of_partners([evaluations[each] for each in partners])
        elif kind == "mf32":
            error = add_parameter_covariance(evaluation, material)
            notes.append(
                "MF32: covariances of the average parameters. The uncertainties of elastic, "
                f"capture and fission that follow from them are within a factor {error:.2f} of the "
                "posterior's."
            )
        else:
            notes.append("No covariances in this range.")
        notes += plan.of_correlations(key)
        if evaluation.in_template:
            notes += description.of_gaps(evaluation, material)
        report += notes
        header = [*description.of_fit(result), *notes, ""]
        yield f"{_stem(evaluation)}.endf", evaluation.tape(material, header, written)


def _random_tapes(
    result: Result, plan: ExportPlan, draws: Array, report: list[str]
) -> Iterator[tuple[str, bytes]]:
    """The files of one index are of one joint draw, whichever nuclides are chosen."""
    count, distinct = draws.shape[1], np.unique(draws, axis=1).shape[1]
    shared = [f"{count} equally weighted draws from the posterior, with no covariances in range."]
    if len(plan.names) > 1:
        shared.append(
            "This result's nuclides keep their correlations in the files of one index, if they are "
            "exported with the same --random and --seed."
        )
    if distinct < count:
        shared.append(
            f"Warning: only {distinct} of the {count} are distinct, since the result holds too few "
            "samples for more. Repeats stand for the samples' weights, so use all the files."
        )
    names, digits = plan.joint.names, max(4, len(str(count)))

    def descriptions(header: Sequence[str]) -> Iterator[list[str]]:
        for index, values in enumerate(draws[: len(names)].T, 1):
            drawn = [f" {name} = {value:.8g}" for name, value in zip(names, values, strict=True)]
            yield [*header, f"This is draw {index}:", *drawn, ""]

    for key in plan.chosen:
        evaluation = plan.evaluations[key]
        mean = evaluation.mean(evaluation.energies) if evaluation.in_template else None
        notes = [*_describe(result, plan, key, mean)]
        header = [*description.of_fit(result), *notes, *shared]
        files = (f"{_stem(evaluation)}-{index:0{digits}}.endf" for index in range(1, count + 1))
        yield from zip(files, evaluation.random_tapes(draws, descriptions(header)), strict=True)
        report += notes
        if evaluation.raised:
            report.append(
                f"Warning: in {evaluation.raised} of the {count}, the draw made a cross section "
                f"of {key} negative at some energies, and it is zero there instead."
            )
    report += shared


def _describe(result: Result, plan: ExportPlan, key: str, mean: Array | None) -> Iterator[str]:
    evaluation = plan.evaluations[key]
    yield from description.of_contents(evaluation)
    yield from description.of_defect(evaluation, result)
    yield from plan.notes[key]
    if evaluation.in_template and mean is not None:
        old = base.old_cross_sections(plan.materials[key], evaluation.span)
        yield from description.of_steps(evaluation, mean, *old)


def _stem(evaluation: Evaluation) -> str:
    return evaluation.subject.name or f"MAT{evaluation.mat}"


def _check_file(path: Path, templates: Sequence[Path]) -> None:
    if path.exists() and any(each.exists() and path.samefile(each) for each in templates):
        raise InputError(f"will not replace the template, {path}: choose another name")
    check_replaceable(path, "tape")
