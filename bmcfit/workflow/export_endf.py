"""Exporting a result as ENDF-6: one tape, or a folder of random ones."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bmcfit.arrays import Array
from bmcfit.errors import InputError
from bmcfit.formats.endf.covariances import Span
from bmcfit.formats.endf.tape import Material, read_materials
from bmcfit.formats.folders import check_folder, write_folder
from bmcfit.formats.replacing import check_replaceable, replace
from bmcfit.results.endf import base, description
from bmcfit.results.endf.evaluation import Evaluation
from bmcfit.results.endf.parameter_covariance import add_parameter_covariance
from bmcfit.results.endf.proof import Tables
from bmcfit.results.endf.subject import check_waves, find_subject
from bmcfit.results.record import Result
from bmcfit.workflow.study import study_of


class EndfOptions(NamedTuple):
    template: Path | None = None
    covariance: str | None = None
    """mf33, mf32 or none. The default is mf33, and none for random files."""
    random: int | None = None
    seed: int | None = None
    nuclide: str | None = None
    energy_range: Sequence[float] | None = None
    """Its two ends in eV."""
    mat: int | None = None


def export_endf(result: Result, source: Path, output: Path, options: EndfOptions) -> list[str]:
    """Write the tape or tapes, and say what they hold. `source` is the result's file."""
    _check_options(options)
    if options.random:
        check_folder(output)
    else:
        _check_file(output, options.template)
    design = study_of(result, str(source)).design
    subject = find_subject(design, options.nuclide)
    if options.template:
        materials = read_materials(options.template.read_bytes(), str(options.template))
        material, span = base.from_template(subject, materials)
    else:
        wanted = Span(*options.energy_range) if options.energy_range else None
        material, span = base.blank(subject, wanted, options.mat)
    rough = check_waves(subject, design, span)
    evaluation = Evaluation(result, design, subject, material, span)
    report = list(description.of_contents(evaluation, options.template is not None))
    report += [*description.of_defect(evaluation, result), *rough]
    mean = evaluation.mean(evaluation.energies)
    if options.template:
        report += description.of_steps(evaluation, mean, *base.old_cross_sections(material, span))
    header = [*description.of_fit(result), *report]
    if options.random:
        seed = result.seed if options.seed is None else options.seed
        draws = evaluation.spread.draws(options.random, seed)
        names = list(design.model.free)
        return report + _write_random(evaluation, draws, names, header, output)
    filled = evaluation.filled(evaluation.spread.mean, mean)
    note, variances = _add_covariance(evaluation, filled, options.covariance or "mf33")
    notes = [note, *(description.of_gaps(evaluation, filled) if options.template else ())]
    replace(output, "tape", evaluation.tape(filled, [*header, *notes, ""], variances))
    return [*report, *notes, f"Wrote {output}"]


def _add_covariance(
    evaluation: Evaluation, material: Material, kind: str
) -> tuple[str, Tables | None]:
    """What to say of it, and the variances that MF33 then has in the range, if any."""
    if kind == "mf33":
        variances = evaluation.add_cross_section_covariance(material)
        intervals = len(variances.energies)
        return f"MF33: covariances across these reactions, on {intervals} intervals.", variances
    if kind == "mf32":
        error = add_parameter_covariance(evaluation, material)
        note = (
            "MF32: covariances of the average parameters. The uncertainties of elastic, capture "
            f"and fission that follow from them are within a factor {error:.2f} of the posterior's."
        )
        return note, None
    return "No covariances in this range.", None


def _write_random(
    evaluation: Evaluation, draws: Array, names: list[str], header: list[str], folder: Path
) -> list[str]:
    count, distinct = draws.shape[1], np.unique(draws, axis=1).shape[1]
    notes = [f"{count} equally weighted draws from the posterior, with no covariances in range."]
    if distinct < count:
        notes.append(
            f"Warning: only {distinct} of the {count} are distinct, since the result holds too few "
            "samples for more. Repeats stand for the samples' weights, so use all the files."
        )

    def descriptions() -> Iterator[list[str]]:
        for index, values in enumerate(draws[: len(names)].T, 1):
            drawn = [f" {name} = {value:.8g}" for name, value in zip(names, values, strict=True)]
            yield [*header, *notes, f"This is draw {index}:", *drawn, ""]

    stem, digits = evaluation.subject.name or "random", max(4, len(str(count)))
    files = (f"{stem}-{index:0{digits}}.endf" for index in range(1, count + 1))
    write_folder(folder, zip(files, evaluation.random_tapes(draws, descriptions()), strict=True))
    if evaluation.raised:
        notes.append(
            f"Warning: in {evaluation.raised} of the {count}, the draw made a cross section "
            "negative at some energies, and it is zero there instead."
        )
    return [*notes, f"Wrote {count} files in {folder}"]


def _check_options(options: EndfOptions) -> None:
    if options.template and (options.energy_range or options.mat):
        raise InputError("a template has its own range and number: drop --energy-range and --mat")
    if options.random and options.covariance not in (None, "none"):
        raise InputError("random files have no --covariance, which would count it twice")
    if options.seed is not None and not options.random:
        raise InputError("--seed is for --random")


def _check_file(path: Path, template: Path | None) -> None:
    if template is not None and template.exists() and path.exists() and path.samefile(template):
        raise InputError(f"will not replace the template, {path}: choose another name")
    check_replaceable(path, "tape")
