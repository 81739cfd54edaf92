"""What a stored result must satisfy to be used. Each check raises InputError."""

from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

import numpy as np

from bmcfit.arrays import standard_deviations
from bmcfit.errors import InputError
from bmcfit.results.record import Result

Shapes: TypeAlias = Mapping[str, tuple[int, ...]]


def check_shapes(result: Result) -> None:
    """The arrays must fit the names, energies and samples that they belong to."""
    for group, record, shapes in _records(result):
        for name, shape in shapes.items():
            values = getattr(record, name, None)
            if values is not None and np.shape(values) != shape:
                path = f"/{group}/{name}".replace("//", "/")
                raise InputError(f"{path} has shape {np.shape(values)}, not {shape}")


def check_values(result: Result) -> None:
    """For format 1, whose large arrays have no checksum: what it says twice must agree."""
    for group, record, _ in _records(result):
        if hasattr(record, "std") and hasattr(record, "covariance"):
            std = standard_deviations(record.covariance)
            if not np.allclose(std, record.std, rtol=1e-6, atol=0, equal_nan=True):
                raise InputError(f"/{group}/covariance does not agree with /{group}/std")
    for name, each in result.experiments.items():
        if not np.allclose(each.energy, (each.energy_low + each.energy_high) / 2):
            raise InputError(f"the energies of /experiments/{name} do not agree with their bins")
    if samples := result.samples:
        if abs(samples.weights.sum() - 1) > 1e-9 or (samples.weights < 0).any():
            raise InputError("/samples/weights are not shares that sum to 1")
        # Lost blocks of a disk read as zeros, which a posterior far from zero never draws.
        joint = result.joint
        if (samples.joint[np.abs(joint.mean) > 5 * joint.std] == 0).any():
            raise InputError("some of /samples have been overwritten with zeros")


def _records(result: Result) -> Iterator[tuple[str, Any, Shapes]]:
    """Each group's path and record, with the shapes of the fields that it may have."""
    n, m = len(result.parameters.names), len(result.nuisance.names)
    experiments = len(result.experiments)
    for group in ("parameters", "prior", "posterior", "gls_fit"):
        yield group, getattr(result, group), _moment_shapes(n)
    yield "nuisance", result.nuisance, {**_moment_shapes(m), "cross_covariance": (n, m)}
    yield "misfit", result.misfit, {"by_experiment": (experiments,), "by_prior": (n + m,)}
    for name, experiment in result.experiments.items():
        columns = ("energy", "energy_low", "energy_high", "measured", "uncertainty", "calculated")
        sizes = dict.fromkeys((*columns, "scatter", "self_shielding"), (experiment.energy.size,))
        yield f"experiments/{name}", experiment, sizes
    for reaction, section in result.cross_sections.items():
        yield f"cross_sections/{reaction}", section, _moment_shapes(section.energy.size)
    points = sum(section.energy.size for section in result.cross_sections.values())
    yield "", result, {"cross_sections_covariance": (points, points)}
    if len(result.cross_sections) > 1 and result.cross_sections_covariance is None:
        raise InputError("/cross_sections_covariance is missing")
    if groups := result.multigroup:
        yield "multigroup", groups, _moment_shapes(len(groups.reactions) * (groups.bounds.size - 1))
        points += groups.mean.size
    if found := result.integral_quantities:
        r, halves = len(found.reactions), (found.thermal_energy, found.integral_bounds)
        count = r * sum(half is not None for half in halves)
        yield "integral_quantities", found, {**_moment_shapes(count), "integral_bounds": (r, 2)}
        points += count
    yield "gls_fit_predictions", result.gls_fit_predictions, {"mean": (points,), "std": (points,)}
    for group in ("validation", "unrecognized"):
        if record := getattr(result, group):
            arrays = [key for key, value in record._asdict().items() if np.ndim(value)]
            yield group, record, dict.fromkeys(arrays, (experiments,))
    k = 0
    if defect := result.defect:
        r, k = len(defect.reactions), len(defect.reactions) * defect.centres.size
        curves = dict.fromkeys(("curve", "curve_std"), (r, defect.energy.size))
        others = {"size": (r,), "reference": (n + m,), "cross_covariance": (n + m, k)}
        yield "defect", defect, {**_moment_shapes(k), **curves, **others}
    if samples := result.samples:
        count = samples.weights.size
        shapes = {"parameters": (count, n), "nuisance": (count, m), "weights": (count,)}
        yield "samples", samples, {**shapes, "defect": (count, k)}
    if budget := result.budget:
        q = len(budget.quantities)
        shapes = dict.fromkeys(("experiments", "without", "unrecognized"), (q, experiments))
        shapes |= dict.fromkeys(("prior", "remainder", "scatter", "defect"), (q,))
        yield "budget", budget, {**shapes, "nuisance": (q, m), "weight": (experiments,)}


def _moment_shapes(k: int) -> Shapes:
    """Those of the moments of k quantities."""
    vectors = ("units", "mean", "std", "mean_error", "std_error", "skewness", "kurtosis")
    matrices = ("covariance", "covariance_statistical", "covariance_systematic", "correlation")
    return {
        **dict.fromkeys((*vectors, "prior_mean", "prior_std"), (k,)),
        **dict.fromkeys((*matrices, "scatter_covariance"), (k, k)),
        "quantiles": (k, 5),
    }
