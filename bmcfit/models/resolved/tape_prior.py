"""A tape's MF32 as the prior of its levels."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bmcfit.arrays import Array
from bmcfit.errors import InputError
from bmcfit.formats.endf.level_lists import RangeParameters
from bmcfit.formats.endf.ranges import RESONANCES, read_ranges
from bmcfit.formats.endf.resonance_covariance import read_range_covariance
from bmcfit.formats.endf.resonances import ENERGY, FM
from bmcfit.models.resolved.nuclide import ResolvedNuclide

_LEAST_EIGENVALUE = 1e-6
"""Of the correlations: a matrix of six digits cannot tell a smaller one from zero."""
_MOST_NEGATIVE = -0.3
"""Of the 1113 correlated parameters of a Mo-95 with two digits, the lowest eigenvalue is −0.1."""


class _Entry(NamedTuple):
    range: int
    row: int
    """Its index in that range."""
    sign: float
    """−1 for a radiation width that the tape has as negative."""


class Repaired(NamedTuple):
    stds: Array
    correlation: Array
    lowest: float
    """The lowest eigenvalue of the tape's own correlations."""


class TapePrior:
    def __init__(self, nuclide: ResolvedNuclide) -> None:
        if nuclide.material is None:
            raise InputError(
                "a table of resonances has no covariances: this needs a tape as `endf`"
            )
        if (32, RESONANCES) not in nuclide.material.places:
            raise InputError(f"{nuclide.material.source} has no covariances of resonances (MF32)")
        material, self._nuclide = nuclide.material.parsed(32), nuclide
        ranges = read_ranges(material, 2)
        self._parameters = [RangeParameters(ranges[each.number].fields) for each in nuclide.ranges]
        self._given = [read_range_covariance(material, each) for each in self._parameters]
        pairs = zip(self._given, self._parameters, strict=True)
        self._stds = [np.sqrt(own.matrix.variances(len(each.values))) for own, each in pairs]

    @property
    def radius_uncertainty(self) -> float:
        """The largest that it gives, in fm."""
        return FM * max(max(each.radius_uncertainties, default=0.0) for each in self._given)

    def uncertainties(self, label: str) -> dict[str, float]:
        """Of a level's parameters by name, in eV. One that MF32 lacks is zero."""
        entries = self._entries(label).items()
        return {name: float(self._stds[each.range][each.row]) for name, each in entries}

    def joint(self, names: Sequence[str]) -> Repaired:
        """Of parameters that have an uncertainty. Those of different ranges are independent."""
        labels = dict.fromkeys(name.rpartition("@")[2] for name in names)
        entries = {name: each for label in labels for name, each in self._entries(label).items()}
        ranges, rows, signs = (
            np.array(each) for each in zip(*map(entries.get, names), strict=True)
        )
        covariance = np.zeros((len(names), len(names)))
        for number, given in enumerate(self._given):
            (own,) = (ranges == number).nonzero()
            covariance[np.ix_(own, own)] = given.matrix.dense(rows[own])
        return repaired(covariance * np.outer(signs, signs))

    def _entries(self, label: str) -> dict[str, _Entry]:
        """If several ranges list the level, from the nearest one that has its covariance."""
        nuclide, choices = self._nuclide, []
        values = nuclide.parameters(label)
        for place in nuclide.levels[label]:
            group, parameters = nuclide.group(place), self._parameters[place.range]
            rows = parameters.indices(group.places[:, [place.level]], len(values))[:, 0]
            signs = np.where(parameters.values[rows] * group.levels[:, place.level] < 0, -1.0, 1.0)
            energy, own = group.levels[ENERGY, place.level], nuclide.ranges[place.range]
            distance = max(own.low - energy, energy - own.high, 0.0)
            entries = [_Entry(place.range, *each) for each in zip(rows, signs, strict=True)]
            choices.append((not self._stds[place.range][rows].any(), distance, entries))
        return dict(zip(values, min(choices)[2], strict=True))


def repaired(covariance: Array) -> Repaired:
    """Made positive definite by adding to it, so that nothing is better known than was published.

    A negative eigenvalue of the correlations shows the size of their rounding errors. No eigenvalue
    below that size is known, so all those are raised to it. Raising them only to zero would pin
    some combinations of the parameters for no reason.
    """
    stds = np.sqrt(np.diag(covariance))
    correlation = covariance / np.outer(stds, stds)
    eigenvalues, vectors = np.linalg.eigh(correlation)
    lowest = float(eigenvalues[0])
    if lowest < _MOST_NEGATIVE:
        raise InputError(
            f"the correlations in MF32 have the eigenvalue {lowest:.2g}, which is too far below "
            "zero to come from rounding: give the uncertainties yourself"
        )
    lacking = np.maximum(max(-lowest, _LEAST_EIGENVALUE) - eigenvalues, 0)
    correlation = correlation + (vectors * lacking) @ vectors.T
    growth = np.sqrt(np.diag(correlation))
    correlation = (correlation + correlation.T) / (2 * np.outer(growth, growth))
    np.fill_diagonal(correlation, 1)
    return Repaired(stds * growth, correlation, lowest)
