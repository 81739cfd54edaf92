"""A result, laid out as in its file: `/posterior/mean` is `result.posterior.mean`.

Shapes use n parameters, m nuisance parameters, N samples and R replicates. Values are in eV, barn
and fm. A unit of "" is a plain number.
"""

from collections.abc import Mapping
from itertools import compress
from typing import NamedTuple, TypeAlias

import numpy as np

from bmcfit.arrays import Array, standard_deviations

FAR_SHIFT = 0.5
"""How many standard deviations from the `fit` answer count as differing much."""
FAR_RATIO = 1.5
"""The same for the ratio of the two standard deviations."""


class Parameters(NamedTuple):
    names: tuple[str, ...]
    units: tuple[str, ...]
    defaults: tuple[str, ...]
    """What the model assumed where the deck was silent, such as "Rinf1 = 0"."""


class Gaussian(NamedTuple):
    """The first two moments of some variables: in a file, of the parameters."""

    mean: Array
    std: Array
    covariance: Array

    @classmethod
    def of_first(cls, n: int, mean: Array, covariance: Array) -> "Gaussian":
        """Of the first n among these variables."""
        return cls(mean[:n], standard_deviations(covariance)[:n], covariance[:n, :n])


class Posterior(NamedTuple):
    mean: Array
    std: Array
    covariance: Array
    correlation: Array
    mean_error: Array
    """Monte Carlo standard errors, in the parameters' units; zero for GLS."""
    std_error: Array
    skewness: Array
    kurtosis: Array
    """Excess kurtosis."""
    quantiles: Array
    """(n, 5)"""
    quantile_levels: Array
    covariance_statistical: Array | None
    """E[Cov(x | θ)], under `marginalize`."""
    covariance_systematic: Array | None
    """Cov(E[x | θ]), under `marginalize`."""

    @property
    def parts(self) -> dict[str, Array]:
        """The statistical and systematic covariances by those names, if there are any."""
        both = {
            "statistical": self.covariance_statistical,
            "systematic": self.covariance_systematic,
        }
        return {name: part for name, part in both.items() if part is not None}


class Nuisance(NamedTuple):
    names: tuple[str, ...]
    units: tuple[str, ...]
    prior_mean: Array
    prior_std: Array
    mean: Array
    std: Array
    covariance: Array
    cross_covariance: Array
    """(n, m) Cov(x, θ)."""
    mean_error: Array
    std_error: Array


class Misfit(NamedTuple):
    """The least-squares minimum with the nuisance parameters fitted too."""

    chi2: float
    points: int
    p_value: float
    by_experiment: Array
    by_prior: Array
    """(n + m,) each variable's squared pull from its prior mean."""


class Samples(NamedTuple):
    parameters: Array
    """(N, n)"""
    nuisance: Array
    """(N, m)"""
    weights: Array
    """(N,), summing to 1."""
    defect: Array | None = None
    """(N, k) the amplitudes of the model's defect."""

    @property
    def joint(self) -> Array:
        """(n + m, N), as the models and solvers take them."""
        return np.hstack([self.parameters, self.nuisance]).T

    @property
    def with_defect(self) -> Array:
        """(n + m + k, N), with the defect's amplitudes if there are any."""
        return self.joint if self.defect is None else np.vstack([self.joint, self.defect.T])


class FittedExperiment(NamedTuple):
    observable: str
    unit: str
    axis: str
    """What a point's energy is: the neutron's "Energy", a spectrum's "kT", or "" if it has none."""
    chi2: float
    """Of `calculated`."""
    energy: Array
    """A point's energy, or the middle of a bin."""
    energy_low: Array
    energy_high: Array
    measured: Array
    uncertainty: Array
    calculated: Array
    """t at the posterior mean, with the model's defect."""
    excluded: Array | None
    """(k, 3) low energy, high energy and value of the points in range that the deck left out."""
    scatter: Array | None = None
    """The standard deviation of each point from the resonance scatter."""
    self_shielding: Array | None = None
    """What multiplied each point's dilute value at the posterior mean: F, F R or a yield's Fc."""

    @property
    def relative_scatter(self) -> float:
        """The root mean square of that, over the calculated values'."""
        scatter = np.linalg.norm(0.0 if self.scatter is None else self.scatter)
        return float(scatter / (np.linalg.norm(self.calculated) or np.inf))


class Validation(NamedTuple):
    """Each experiment beside what all the others and the priors predict for it."""

    offset: Array
    """(experiments,) relative to its calculated values."""
    offset_std: Array
    level: Array
    """The offset in those standard deviations."""
    level_p_value: Array
    chi2: Array
    p_value: Array
    """Of the whole set."""
    levels_chi2: float
    """Of all the experiments' levels together."""
    levels_dof: int
    levels_p_value: float
    trend_chi2: float
    """Of all their levels and slopes in ln E together."""
    trend_dof: int
    trend_p_value: float


class UnrecognizedErrors(NamedTuple):
    """Arrays (experiments,) of relative values, which are zero for an experiment that is exempt."""

    normalization: Array
    """The size of each one's unstated normalisation, as the likelihood has it."""
    shape: Array
    scatter: Array
    offset: Array
    """That normalisation less 1, at the best fit."""
    offset_std: Array


class FittedDefect(NamedTuple):
    """The model's relative error δ(E) = Σ_j a_j bump_j(ln E) in r reactions, with k amplitudes."""

    reactions: tuple[str, ...]
    size: Array
    """(r,) the prior standard deviation of δ, to which it returns away from the data."""
    length: float
    """Its correlation length in ln E."""
    centres: Array
    """(k/r,) of the bumps, in ln(E/eV)."""
    reference: Array
    """(n + m,) the variables that give the cross sections of which δ is a fraction."""
    mean: Array
    """(k,) of the amplitudes: all those of the first reaction, then of the second, and so on."""
    covariance: Array
    cross_covariance: Array
    """(n + m, k)"""
    energy: Array
    """(g,) a grid across the data and the predictions."""
    curve: Array
    """(r, g) the posterior mean of δ there."""
    curve_std: Array


class PredictedAtFit(NamedTuple):
    """The pointwise values, groups and integral quantities in turn, for GLS with θ fitted too."""

    mean: Array
    std: Array


class CrossSection(NamedTuple):
    energy: Array
    mean: Array
    std: Array
    covariance: Array
    mean_error: Array
    std_error: Array
    quantiles: Array


class Multigroup(NamedTuple):
    """Arrays run over all groups of the first reaction, then those of the second, and so on."""

    bounds: Array
    reactions: tuple[str, ...]
    mean: Array
    std: Array
    covariance: Array
    mean_error: Array
    std_error: Array
    quantiles: Array
    scatter_covariance: Array | None = None
    """Of the true group averages about these, from the resonance scatter."""


class IntegralQuantities(NamedTuple):
    """Arrays run over the r reactions' thermal values, and then over their resonance integrals.

    Either half may be lacking.
    """

    reactions: tuple[str, ...]
    thermal_energy: float | None
    integral_bounds: Array | None
    """(r, 2) of ∫ σ dE/E, which has no part from beyond them."""
    mean: Array
    std: Array
    covariance: Array
    mean_error: Array
    std_error: Array
    quantiles: Array


Predicted: TypeAlias = CrossSection | Multigroup | IntegralQuantities


class Estimates(NamedTuple):
    """What each of R independent replicates gave for k quantities, along the first axis."""

    mean: Array
    std: Array
    covariance: Array | None
    """Left out where k is large."""
    skewness: Array
    kurtosis: Array
    quantiles: Array


class Replicates(NamedTuple):
    posterior: Estimates | None
    """Of the parameters, then the nuisance parameters. None if their moments were not sampled."""
    cross_sections: Mapping[str, Estimates]
    multigroup: Estimates | None
    integral_quantities: Estimates | None = None


class Budget(NamedTuple):
    """Fractions of the variance of q quantities. Each quantity's sum to 1, unless it is certain."""

    quantities: tuple[str, ...]
    """The parameters, and then the group cross sections and the integral quantities."""
    nuisance: Array
    """(q, m). One of two correlated nuisance parameters can have a negative share."""
    experiments: Array
    """(q, experiments) from their statistical uncertainties."""
    prior: Array
    """(q,) from the parameters' priors."""
    remainder: Array
    """(q,) what no linear effect explains."""
    weight: Array
    """(experiments,) how many parameters each determines."""
    without: Array | None = None
    """(q, experiments) how far each quantity moves without each, in its standard deviations."""
    unrecognized: Array | None = None
    """(q, experiments) from their unrecognized normalisations and shapes."""
    scatter: Array | None = None
    """(q,) from the resonance scatter."""
    defect: Array | None = None
    """(q,) from the defect's prior."""


class Result(NamedTuple):
    """All that one run gives."""

    bmcfit_version: str
    title: str
    method: str
    treatment: str
    """What became of the nuisance parameters: the file's attribute `nuisance`."""
    seed: int
    converged: bool
    warnings: tuple[str, ...]
    """All that the summary warns of, `faults` first."""
    faults: tuple[str, ...]
    """Why `converged` is false."""
    deck: str
    """With its defaults."""
    written_deck: str | None
    """Without the defaults that were inferred from other keys or the data. Format 1 has none."""
    inputs: Mapping[str, bytes]
    parameters: Parameters
    prior: Gaussian
    posterior: Posterior
    nuisance: Nuisance
    gls_fit: Gaussian
    """GLS's answer with the nuisance parameters fitted too."""
    misfit: Misfit
    experiments: Mapping[str, FittedExperiment]
    cross_sections: Mapping[str, CrossSection]
    cross_sections_covariance: Array | None
    """Across all of `cross_sections`, in their order, if there are several."""
    multigroup: Multigroup | None
    budget: Budget | None
    samples: Samples | None
    replicates: Replicates | None
    diagnostics: Mapping[str, float | int | str]
    validation: Validation | None = None
    unrecognized: UnrecognizedErrors | None = None
    defect: FittedDefect | None = None
    gls_fit_predictions: PredictedAtFit | None = None
    integral_quantities: IntegralQuantities | None = None
    prediction_temperature: float | None = None
    """In K, to which all predictions are broadened. Only a model that has levels has one."""

    @property
    def has_levels(self) -> bool:
        """Whether its model gives single resonances, and so no smooth cross sections."""
        return self.prediction_temperature is not None

    @property
    def other_warnings(self) -> list[str]:
        """Those that are not faults."""
        return [warning for warning in self.warnings if warning not in self.faults]

    @property
    def joint(self) -> Gaussian:
        """The posterior of all n + m variables: the parameters, then the nuisance parameters."""
        x, theta, cross = self.posterior, self.nuisance, self.nuisance.cross_covariance
        covariance = np.block([[x.covariance, cross], [cross.T, theta.covariance]])
        return Gaussian(np.append(x.mean, theta.mean), np.append(x.std, theta.std), covariance)

    @property
    def with_defect(self) -> Gaussian:
        """The same, and then the k amplitudes of the defect if there is one."""
        joint, defect = self.joint, self.defect
        if defect is None:
            return joint
        cross = defect.cross_covariance
        covariance = np.block([[joint.covariance, cross], [cross.T, defect.covariance]])
        mean = np.append(joint.mean, defect.mean)
        return Gaussian(mean, standard_deviations(covariance), covariance)

    @property
    def pointwise_covariance(self) -> Array:
        """Across all of `cross_sections`, of which there must be one or more."""
        if self.cross_sections_covariance is None:
            return next(iter(self.cross_sections.values())).covariance
        return self.cross_sections_covariance

    @property
    def marginalised(self) -> bool:
        return self.treatment == "marginalize" and bool(self.nuisance.names)

    @property
    def far_from_fit(self) -> list[str]:
        """The parameters whose marginalised answer differs much from GLS's `fit` answer."""
        own, fit = self.posterior, self.gls_fit
        far = abs(own.mean - fit.mean) > FAR_SHIFT * own.std
        far |= (own.std > FAR_RATIO * fit.std) | (fit.std > FAR_RATIO * own.std)
        return list(compress(self.parameters.names, far)) if self.marginalised else []

    def __repr__(self) -> str:
        state = "converged" if self.converged else "NOT converged"
        names = ", ".join(self.parameters.names)
        return f"<Result {self.title!r}: {self.method}, {self.treatment}, {state}; {names}>"
