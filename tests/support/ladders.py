"""Cross sections of random ladders of resonances, by the unitary Reich-Moore formula.

Levels follow the GOE, amplitudes are normal, and all average parameters keep their values at one
energy. Only those averages come from bmcfit. A ladder is periodic, so that its K matrix is a
convolution on an even grid.
"""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
from scipy import fft
from scipy.linalg import eigvalsh_tridiagonal
from scipy.special import ndtri

from bmcfit.models.hard_sphere import unit_area
from bmcfit.models.urr.channels import FISSION, channels_of, compound_states, statistical_weight
from bmcfit.models.urr.model import bind
from bmcfit.models.urr.waves import Waves
from bmcfit.models.urr.widths import Fission, capture_widths

FIXED = np.empty((0, 1))


class State(NamedTuple):
    area: float
    """g π/k²"""
    spacing: float
    radiation_width: float
    channels: list
    """The reaction, mean width, y and φ of each single channel. Elastic ones come first."""


def states_at(model, values, energy):
    """At one energy, or with an array for each average at several."""
    nucleus, shape = model.nucleus(model.nuclides[0]), np.shape(energy)
    inputs, at = bind(nucleus, ["capture"], values, {}), np.array(energy, float, ndmin=1)
    states, zero = compound_states(nucleus), np.zeros(shape)
    capture = capture_widths(inputs, states, at)
    for index, state in enumerate(states):
        spacing, channels = values["D0"] / capture.at_means.density[index].reshape(shape), []
        for level, wave, multiplicity in channels_of(nucleus, state):
            if level == FISSION:
                fission = Fission(inputs, at)
                dof = int(fission.dof.means[wave].item())
                width = fission(FIXED)[wave].reshape(shape) * spacing / (2 * np.pi)
                channels += [("fission", width / dof, zero, zero)] * dof
            elif ((left := at - [0, *nucleus.thresholds][level]) > 0).any():
                waves = Waves(inputs, left.clip(1e-20))(FIXED)
                x, y, phase = (
                    e[wave].reshape(shape) for e in (waves.x, waves.y, waves.sphere.phase)
                )
                name = f"inelastic_{level}" if level else "elastic"
                channels += [(name, 2 * x * spacing / np.pi, y, phase)] * multiplicity
        area = statistical_weight(nucleus, state) * unit_area(nucleus.target.awr, at).reshape(shape)
        radiation = capture(FIXED)[index].reshape(shape) * spacing / (2 * np.pi)
        yield State(area, spacing, radiation, channels)


def doppler_width(model, energy, temperature):
    return np.sqrt(4 * 8.617333e-5 * temperature * energy / model.masses[model.nuclides[0]])


def goe_levels(count, rng):
    """From 0 to 1: the middle of the spectrum of Dumitriu and Edelman's matrix, unfolded."""
    size = count + count // 5 + 20
    beside = np.sqrt(rng.chisquare(np.arange(size - 1, 0, -1)))
    x = eigvalsh_tridiagonal(rng.normal(0, np.sqrt(2), size), beside) / (2 * np.sqrt(size))
    x = x[(size - count) // 2 :][:count]
    return (size * (x * np.sqrt(1 - x * x) + np.arcsin(x)) / np.pi / count + rng.random()) % 1


def long_goe_levels(count, rng):
    """As `goe_levels`, in runs of 500, since its time goes as the square of their number."""
    runs = np.array_split(np.arange(count), -(-count // 500))
    return np.concatenate([run[0] + len(run) * goe_levels(len(run), rng) for run in runs]) / count


def periodic_pole(width, length, points):
    """The Fourier transform of ½/(E_λ − E − iΓ/2) and its images, for E_λ at the first point."""
    # Levels lie a quarter of a step off the grid, where the sum over a narrow peak has least error.
    gap = (0.25 - np.arange(points)) * length / points - 0.5j * width
    return fft.fft(0.5 * np.pi / length / np.tan(np.pi * gap / length))


def normal_amplitudes(shape, rng):
    return rng.normal(size=shape)


def stratified_amplitudes(shape, rng):
    """Normal too, but with one size in each of its equally likely ranges: means vary far less."""
    strata = rng.permuted(np.broadcast_to(np.arange(shape[1]), shape), axis=1)
    return rng.choice([-1, 1], shape) * ndtri((strata + rng.random(shape)) / (2 * shape[1]))


def cross_sections_of(state, length, points, rng, levels=goe_levels, draw=normal_amplitudes):
    """One ladder's cross sections by reaction, at `points` energies over `length` in eV."""
    count = round(length / state.spacing)
    places = (levels(count, rng) * points).astype(int)
    pole = periodic_pole(state.radiation_width, length, points)

    def summed(strengths):
        return fft.ifft(pole * fft.fft(np.bincount(places, strengths, points)))

    return reich_moore(state, draw((len(state.channels), count), rng), summed, points)


def reich_moore(state, amplitudes, summed, points):
    """Cross sections by reaction, from `amplitudes` (channels, levels) of unit variance.

    `summed` takes a strength for each level, and gives the sum of their poles at all points.
    """
    names, widths, y, phase = (np.array(each) for each in zip(*state.channels, strict=True))
    entrances = int((names == "elastic").sum())
    matrix = np.empty((points, len(names), len(names)), complex)  # 1 − iK
    for a, b in zip(*np.triu_indices(len(names)), strict=True):
        levels = np.sqrt(widths[a] * widths[b]) * summed(amplitudes[a] * amplitudes[b])
        matrix[:, a, b] = matrix[:, b, a] = (a == b) * (1 - 1j * y[a]) - 1j * levels
    unit, turn = np.eye(len(names))[:, :entrances], np.exp(-1j * phase.T)
    solved = np.linalg.solve(matrix, np.broadcast_to(unit, (points, *unit.shape)))
    collision = (2 * solved - unit) * turn[..., :, None] * turn[..., None, :entrances]
    found = defaultdict(float)
    found["total"] = 2 * (entrances - np.einsum("eaa->e", collision[:, :entrances]).real)
    found["capture"] = entrances - (np.abs(collision) ** 2).sum(axis=(1, 2))
    for name, leaving in zip(names, (np.abs(unit - collision) ** 2).sum(axis=2).T, strict=True):
        found[name] += leaving
        if name.startswith("inelastic"):
            found["inelastic"] += leaving
    return {name: state.area * values for name, values in found.items()}


def broadened_ladders(model, values, energy, reactions, length, count, seed):
    """(count, reactions, points) at 300 K, on a grid of 1/4 eV over `length`, a whole number."""
    rng, states = np.random.default_rng(seed), list(states_at(model, values, energy))
    doppler = doppler_width(model, energy, 300)
    times = 2 * np.pi * np.arange(2 * length + 1) / length
    spectra = np.zeros((count, len(reactions), len(times)), complex)
    for spectrum in spectra:
        for state in states:
            step = min(0.7 * state.radiation_width, 0.2)
            points = fft.next_fast_len(int(length / step))
            found = cross_sections_of(state, length, points, rng)
            for row, name in enumerate(reactions):
                if name in found:
                    spectrum[row] += fft.rfft(found[name], norm="forward")[: len(times)]
    return fft.irfft(spectra * np.exp(-((doppler * times) ** 2) / 4), norm="forward")


def running_averages(ladders, width):
    """The average over a bin of `width` in eV that starts at each point."""
    box = np.arange(ladders.shape[-1]) < round(4 * width)
    return fft.irfft(fft.rfft(ladders) * fft.rfft(box / box.sum()).conj())


def covariance_with_error(first, second):
    """(r, r) between two sets of averages, and its standard error from ladder to ladder."""
    first, second = (each - each.mean(axis=(0, 2), keepdims=True) for each in (first, second))
    each = first @ second.transpose(0, 2, 1) / first.shape[2]
    return each.mean(axis=0), each.std(axis=0, ddof=1) / np.sqrt(len(each))
