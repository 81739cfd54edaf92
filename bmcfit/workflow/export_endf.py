"""Exporting a result as ENDF-6: one tape, or a folder of several nuclides' or of random ones."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from bmcfit.arrays import Array
from bmcfit.errors import InputError
from bmcfit.experiments.design import Design
from bmcfit.formats.folders import check_folder, write_folder
from bmcfit.formats.replacing import check_replaceable, replace
from bmcfit.results.endf import description
from bmcfit.results.endf.options import EndfOptions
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
    plan = _plan(result, design, options)
    report: list[str] = []
    if options.random:
        seed = result.seed if options.seed is None else options.seed
        tapes = _random_tapes(result, plan, plan.joint.draws(options.random, seed), report)
    else:
        tapes = _mean_tapes(plan, report)
    if not in_folder:
        ((_, tape),) = tapes
        replace(output, "tape", tape)
        return [*report, f"Wrote {output}"]
    write_folder(output, tapes)
    count = len(plan.chosen) * (options.random or 1)
    files = f"{count} files" if count > 1 else "one file"
    return [*report, *plan.warnings(), f"Wrote {files} in {output}"]


def _plan(result: Result, design: Design, options: EndfOptions) -> ExportPlan[Any]:
    if design.model.model.has_levels:
        from bmcfit.results.endf.resolved.plan import ResolvedPlan

        return ResolvedPlan(result, design, options)
    from bmcfit.results.endf.unresolved_plan import UnresolvedPlan

    return UnresolvedPlan(result, design, options)


def _mean_tapes(plan: ExportPlan[Any], report: list[str]) -> Iterator[tuple[str, bytes]]:
    """Each chosen nuclide's file name and tape. What they say of themselves joins the `report`."""
    for key, notes, content in plan.mean_tapes():
        report += notes
        yield f"{plan.stem(key)}.endf", content


def _random_tapes(
    result: Result, plan: ExportPlan[Any], draws: Array, report: list[str]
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
        notes = plan.of_draws(key)
        report += notes
        header = [*description.of_fit(result, plan.range_name), *notes, *shared]
        files = (f"{plan.stem(key)}-{index:0{digits}}.endf" for index in range(1, count + 1))
        tapes = plan.random_tapes(key, draws, descriptions(header), report)
        yield from zip(files, tapes, strict=True)
    report += shared


def _check_file(path: Path, templates: Sequence[Path]) -> None:
    if path.exists() and any(each.exists() and path.samefile(each) for each in templates):
        raise InputError(f"will not replace the template, {path}: choose another name")
    check_replaceable(path, "tape")
