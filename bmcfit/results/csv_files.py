"""A result as CSV files. Numbers keep all their digits, and are in eV, barn and fm."""

import codecs
import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import chain
from pathlib import Path
from typing import TypeAlias

import numpy as np

from bmcfit.arrays import Array, standard_deviations
from bmcfit.formats.folders import check_folder, write_folder
from bmcfit.inference.posterior import QUANTILE_LEVELS
from bmcfit.results import text
from bmcfit.results.digest import AGREEMENT, pick
from bmcfit.results.record import Predicted, Result

Columns: TypeAlias = dict[str, Array | Sequence[str]]
Rows: TypeAlias = Iterable[Sequence[str | float]]
Tables: TypeAlias = Iterator[tuple[str, Rows]]


def export_csv(result: Result, folder: Path) -> list[str]:
    """Write the tables into a new or empty folder, and say what was written."""
    check_folder(folder)
    parts = [_about, _parameters, _nuisance, _pointwise, _multigroup, _integral_quantities]
    parts += [_experiments, _agreement, _defect, _budget, _sampled]
    files = {f"{name}.csv": encode(rows) for part in parts for name, rows in part(result)}
    write_folder(folder, files.items())
    return [f"Wrote {folder / name}" for name in files]


def as_text(name: str) -> str:
    """A name that no spreadsheet takes for a formula, a number or a date."""
    name = text.printable(name)
    return f"'{name}" if name[:1] and (name[0] in "=+-@." or name[0].isdigit()) else name


def encode(rows: Rows) -> bytes:
    with io.TextIOWrapper(buffer := io.BytesIO(), "utf-8", newline="") as stream:
        csv.writer(stream, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n").writerows(rows)
        stream.flush()
        content = buffer.getvalue()
    # Without the byte-order mark, Excel reads a local code page.
    return content if content.isascii() else codecs.BOM_UTF8 + content


def _columns(*tables: Columns) -> Rows:
    """Tables with the same columns, one below another, a row at a time to spare the memory."""
    safe = cache(as_text)
    yield [*map(safe, tables[0])]
    for table in tables:
        columns = table.values()
        cells = [map(float, c) if isinstance(c, np.ndarray) else map(safe, c) for c in columns]
        yield from zip(*cells, strict=True)


def _matrix(rows: Sequence[str], columns: Sequence[str], matrix: Array) -> Rows:
    body = ([as_text(name), *row.tolist()] for name, row in zip(rows, matrix, strict=True))
    return chain([["name", *map(as_text, columns)]], body)


def _quantiles(quantiles: Array, suffix: str = "") -> dict[str, Array]:
    return {f"quantile_{q}{suffix}": c for q, c in zip(QUANTILE_LEVELS, quantiles.T, strict=True)}


def _about(result: Result) -> Tables:
    facts = {
        "title": result.title,
        "method": result.method,
        "nuisance": result.treatment,
        "converged": "yes" if result.converged else "NO: do not use these numbers",
    }
    texts = [*facts.items(), *(("warning", warning) for warning in result.warnings)]
    texts += [("note", note) for note in text.prediction_notes(result)]
    rows: list[Sequence[str | float]] = [(key, as_text(value)) for key, value in texts]
    if result.prediction_temperature is not None:
        rows.append(("prediction_temperature_K", result.prediction_temperature))
    evidence = (pair for pair in result.diagnostics.items() if pair[0].startswith("log_evidence"))
    yield "about", [("key", "value"), *rows, ("seed", result.seed), *evidence]


def _parameters(result: Result) -> Tables:
    names, posterior = result.parameters.names, result.posterior
    columns: Columns = {"name": names, "unit": result.parameters.units}
    columns |= {"prior_mean": result.prior.mean, "prior_std": result.prior.std}
    columns |= pick(posterior, "mean", "std")
    for part, matrix in posterior.parts.items():
        columns[f"std_{part}"] = standard_deviations(matrix)
        yield f"covariance_{part}", _matrix(names, names, matrix)
    columns |= pick(posterior, "mean_error", "std_error", "skewness", "kurtosis")
    yield "parameters", _columns(columns | _quantiles(posterior.quantiles))
    yield "covariance", _matrix(names, names, posterior.covariance)
    yield "correlation", _matrix(names, names, posterior.correlation)


def _nuisance(result: Result) -> Tables:
    nuisance, names = result.nuisance, result.nuisance.names
    if names:
        moments = pick(nuisance, "prior_mean", "prior_std", "mean", "std")
        yield "nuisance", _columns({"name": names, "unit": nuisance.units, **moments})
        yield "nuisance_covariance", _matrix(names, names, nuisance.covariance)
        yield "cross_covariance", _matrix(result.parameters.names, names, nuisance.cross_covariance)


def _predicted(record: Predicted) -> dict[str, Array]:
    moments = pick(record, "mean", "std", "mean_error", "std_error", suffix="_b")
    return moments | _quantiles(record.quantiles, "_b")


def _pointwise(result: Result) -> Tables:
    if sections := result.cross_sections:
        tables: list[Columns] = [
            {"reaction": [name] * len(each.energy), "energy_eV": each.energy, **_predicted(each)}
            for name, each in sections.items()
        ]
        yield "cross_sections", _columns(*tables)
        labels = text.point_labels(sections)
        yield "cross_sections_covariance", _matrix(labels, labels, result.pointwise_covariance)


def _multigroup(result: Result) -> Tables:
    if groups := result.multigroup:
        bounds, count = groups.bounds, len(groups.reactions)
        columns: Columns = {
            "reaction": [reaction for reaction in groups.reactions for _ in bounds[1:]],
            "energy_low_eV": np.tile(bounds[:-1], count),
            "energy_high_eV": np.tile(bounds[1:], count),
        }
        yield "multigroup", _columns(columns | _predicted(groups))
        labels = text.group_labels(groups)
        yield "multigroup_covariance", _matrix(labels, labels, groups.covariance)
        if groups.scatter_covariance is not None:
            yield (
                "multigroup_scatter_covariance",
                _matrix(labels, labels, groups.scatter_covariance),
            )


def _integral_quantities(result: Result) -> Tables:
    if found := result.integral_quantities:
        halves = {}
        if found.thermal_energy is not None:
            halves["thermal"] = np.full((len(found.reactions), 2), found.thermal_energy)
        if found.integral_bounds is not None:
            halves["resonance_integral"] = found.integral_bounds
        low, high = np.vstack([*halves.values()]).T
        columns: Columns = {
            "quantity": [kind for kind in halves for _ in found.reactions],
            "reaction": found.reactions * len(halves),
            "energy_low_eV": low,
            "energy_high_eV": high,
        }
        yield "integral_quantities", _columns(columns | _predicted(found))
        labels = text.integral_labels(found)
        yield "integral_quantities_covariance", _matrix(labels, labels, found.covariance)


def _experiments(result: Result) -> Tables:
    tables: list[Columns] = [
        {
            "experiment": [name] * len(each.energy),
            "observable": [each.observable] * len(each.energy),
            "unit": [each.unit] * len(each.energy),
            **pick(each, "energy_low", "energy_high", suffix="_eV"),
            **pick(each, "measured", "uncertainty", "calculated"),
            **({} if each.scatter is None else {"resonance_scatter": each.scatter}),
        }
        for name, each in result.experiments.items()
    ]
    if tables:
        yield "experiments", _columns(*tables)


def _agreement(result: Result) -> Tables:
    columns: Columns = {"experiment": [*result.experiments]}
    if result.validation:
        columns |= pick(result.validation, *AGREEMENT)
    if result.budget:
        columns["weight"] = result.budget.weight
    if errors := result.unrecognized:
        columns |= {f"unrecognized_{name}": values for name, values in errors._asdict().items()}
    if result.experiments and len(columns) > 1:
        yield "agreement", _columns(columns)


def _defect(result: Result) -> Tables:
    if defect := result.defect:
        count = len(defect.energy)
        columns: Columns = {
            "reaction": [reaction for reaction in defect.reactions for _ in range(count)],
            "energy_eV": np.tile(defect.energy, len(defect.reactions)),
            "size": defect.size.repeat(count),
        }
        moments = {"mean": defect.curve.ravel(), "std": defect.curve_std.ravel()}
        yield "defect", _columns(columns | moments)


def _budget(result: Result) -> Tables:
    if (budget := result.budget) is None:
        return
    columns: Columns = {"quantity": budget.quantities}
    for kind, names, shares in (
        ("data", [*result.experiments], budget.experiments),
        ("nuisance", result.nuisance.names, budget.nuisance),
        ("unrecognized", [*result.experiments], budget.unrecognized),
    ):
        if shares is not None:
            columns |= {f"{kind} {n}": share for n, share in zip(names, shares.T, strict=True)}
    rest = {"resonance_scatter": budget.scatter} | pick(budget, "defect", "prior", "remainder")
    columns |= {name: share for name, share in rest.items() if share is not None}
    yield "budget", _columns(columns)
    if budget.without is not None:
        yield "shifts", _matrix(budget.quantities, [*result.experiments], budget.without)


def _sampled(result: Result) -> Tables:
    if samples := result.samples:
        header = ["weight", *map(as_text, (*result.parameters.names, *result.nuisance.names))]
        values = np.column_stack([samples.weights, samples.parameters, samples.nuisance])
        yield "samples", chain([header], map(np.ndarray.tolist, values))
