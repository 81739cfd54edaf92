"""A result's summary as plain data, for JSON."""

import json
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from bmcfit.arrays import standard_deviations
from bmcfit.results import text
from bmcfit.results.record import FittedDefect, FittedExperiment, Result, Validation

AGREEMENT = ("offset", "offset_std", "level", "level_p_value", "p_value")
"""The fields of a `Validation` that are shown for each experiment."""


def digest(result: Result) -> dict[str, Any]:
    """All but the deck, the data, the samples and the covariances of cross sections."""
    nuisance, groups, fit = result.nuisance, result.multigroup, result.gls_fit_predictions
    return {
        **pick(result, "title", "method", "seed", "converged", "faults", "warnings"),
        **pick(result, "bmcfit_version", "far_from_fit", "diagnostics"),
        **pick(result.posterior, "covariance", "correlation", "quantile_levels"),
        "nuisance": result.treatment,
        "names": result.parameters.names,
        "parameters": _parameters(result),
        "defaults": result.parameters.defaults,
        "nuisance_parameters": _by_name(
            nuisance.names,
            {"unit": nuisance.units} | pick(nuisance, "prior_mean", "prior_std", "mean", "std"),
        ),
        "misfit": pick(result.misfit, "chi2", "points", "p_value") | trends(result.validation),
        "experiments": {
            name: _experiment(result, index, each)
            for index, (name, each) in enumerate(result.experiments.items())
        },
        "defect": result.defect and _defect(result.defect),
        "gls_fit_predictions": fit and pick(fit, "mean", "std"),
        "cross_sections": {
            reaction: pick(section, "energy", "mean", "std")
            for reaction, section in result.cross_sections.items()
        },
        "multigroup": pick(groups, "bounds", "reactions", "mean", "std") if groups else None,
        **(_of_levels(result) if result.has_levels else {}),
    }


def _of_levels(result: Result) -> dict[str, Any]:
    found, fields = result.integral_quantities, ("thermal_energy", "integral_bounds", "reactions")
    return {
        "prediction_temperature": result.prediction_temperature,
        "integral_quantities": found
        and {"names": text.integral_labels(found)}
        | pick(found, *fields, "mean", "std", "covariance"),
    }


def to_json(data: object) -> str:
    """One line of standard JSON, with sorted keys, and null for what is not a finite number."""
    return json.dumps(_plain(data), sort_keys=True, allow_nan=False)


def _parameters(result: Result) -> dict[str, Any]:
    posterior = result.posterior
    columns = pick(
        posterior, "mean", "std", "mean_error", "std_error", "skewness", "kurtosis", "quantiles"
    )
    columns |= {"unit": result.parameters.units}
    for prefix, moments in (("prior", result.prior), ("gls_fit", result.gls_fit)):
        columns |= {f"{prefix}_mean": moments.mean, f"{prefix}_std": moments.std}
    columns |= {f"std_{name}": standard_deviations(part) for name, part in posterior.parts.items()}
    return _by_name(result.parameters.names, columns)


def _experiment(result: Result, index: int, each: FittedExperiment) -> dict[str, Any]:
    found = pick(each, "observable", "chi2") | {"points": len(each.measured)}
    if result.validation:
        found |= left_out(result.validation, index)
    if errors := result.unrecognized:
        found["unrecognized"] = {name: values[index] for name, values in errors._asdict().items()}
    if each.scatter is not None:
        found["resonance_scatter"] = each.relative_scatter
    return found


def left_out(validation: Validation, index: int) -> dict[str, float]:
    """One experiment beside what the rest predict for it."""
    found = {name: values[index] for name, values in pick(validation, *AGREEMENT).items()}
    return found | {"chi2_left_out": validation.chi2[index]}


def trends(validation: Validation | None) -> dict[str, float]:
    """The tests of all the experiments together."""
    fields = (f"{test}_{key}" for test in ("levels", "trend") for key in ("chi2", "dof", "p_value"))
    return pick(validation, *fields) if validation else {}


def _defect(defect: FittedDefect) -> dict[str, Any]:
    curves = {"size": defect.size, "mean": defect.curve, "std": defect.curve_std}
    return pick(defect, "length", "energy") | {"reactions": _by_name(defect.reactions, curves)}


def pick(record: object, *fields: str, suffix: str = "") -> dict[str, Any]:
    """Some of a record's fields, by their names."""
    return {field + suffix: getattr(record, field) for field in fields}


def _by_name(names: tuple[str, ...], columns: Mapping[str, Any]) -> dict[str, Any]:
    return {name: {key: v[i] for key, v in columns.items()} for i, name in enumerate(names)}


def _plain(data: object) -> object:
    if isinstance(data, np.ndarray | np.generic):
        data = data.tolist()
    if isinstance(data, Mapping):
        return {key: _plain(value) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return [_plain(value) for value in data]
    return None if isinstance(data, float) and not math.isfinite(data) else data
