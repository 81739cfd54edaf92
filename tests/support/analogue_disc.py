"""Neutrons followed one by one through a disc, in three dimensions and in a free gas.

It takes cross sections at 0 K and nothing else from bmcfit. Speeds are in √eV.
"""

import numpy as np

BOLTZMANN = 8.617333262e-5
CANDIDATES = 6


class GasNuclide:
    def __init__(self, awr, atoms_per_barn, kelvin, at_zero, speeds):
        """`at_zero` (3, n) is the total, counted and elastic cross section at even `speeds`."""
        self.awr, self.speeds, self.elastic = awr, speeds, at_zero[2] * atoms_per_barn
        self.u = np.sqrt(BOLTZMANN * kelvin / awr)
        self.depths = at_zero * atoms_per_barn
        if kelvin:
            step = speeds[1] - speeds[0]
            reach = int(5 * self.u / step)
            kernel = np.exp(-((step * np.arange(-reach, reach + 1) / self.u) ** 2))
            folded = [np.convolve(each * speeds**2, kernel, "same") for each in self.depths]
            self.depths = np.array(folded) / kernel.sum() / speeds**2

    def at(self, table, v):
        place = np.clip((v - self.speeds[0]) / np.ptp(self.speeds[:2]), 0, len(self.speeds) - 1.001)
        below = place.astype(int)
        return table[..., below] + (place - below) * (table[..., below + 1] - table[..., below])

    def scattered(self, velocity, rng, moving):
        """New velocities (3, n), and the factors on their weights."""
        count, target, factor = velocity.shape[1], 0.0, 1.0
        if moving and self.u:
            # One of some Maxwellian nuclei is picked by its rate of scattering. The weight makes
            # that exact.
            nuclei = rng.normal(0, self.u / np.sqrt(2), (3, CANDIDATES, count))
            relative, v = _norm(velocity[:, None] - nuclei), _norm(velocity)
            rates = np.cumsum(relative * self.at(self.elastic, relative), axis=0)
            picked = (rates < rng.random(count) * rates[-1]).sum(0)
            target = nuclei[:, picked, np.arange(count)]
            factor = rates[-1] / CANDIDATES / (v * self.at(self.depths[2], v))
        centre = (velocity + self.awr * target) / (1 + self.awr)
        direction = rng.normal(size=(3, count))
        return centre + _norm(velocity - centre) * direction / _norm(direction), factor


def _norm(vectors):
    return np.sqrt((vectors**2).sum(0))


def scattered_yield(nuclides, radius, beam_radius, energy, histories, rng, moving=True):
    """The mean and its standard error, without first collisions. Lengths are in depths."""
    who, weight, scores = np.arange(histories), np.ones(histories), np.zeros(histories)
    place, velocity = np.zeros((2, 3, histories))
    place[0], velocity[2] = beam_radius * np.sqrt(rng.random(histories)), np.sqrt(energy)
    is_first = True
    while who.size:
        v = _norm(velocity)
        depths = np.array([each.at(each.depths, v) for each in nuclides])
        total, counted, elastic = depths.sum(0)
        # The first collision is forced, and is a scattering.
        chance = -np.expm1(-total) if is_first else 1.0
        place = place - np.log1p(-chance * rng.random(len(v))) / total * velocity / v
        is_inside = (np.hypot(*place[:2]) < radius) & (place[2] > 0) & (place[2] < 1)
        if is_first:
            weight *= chance * elastic / total
        else:
            scores[who] += is_inside * weight * counted / total
        drawn = rng.random(len(v)) * (elastic if is_first else total)
        struck = np.where(is_inside, (np.cumsum(depths[:, 2], 0) < drawn).sum(0), len(nuclides))
        for index, nuclide in enumerate(nuclides):
            own = struck == index
            velocity[:, own], factor = nuclide.scattered(velocity[:, own], rng, moving)
            weight[own] *= factor
        lives, is_first = struck < len(nuclides), False
        who, weight, place, velocity = (each[..., lives] for each in (who, weight, place, velocity))
    return scores.mean(), scores.std() / np.sqrt(histories)
