"""Thick samples, from the Doppler-broadened ladders of `ladders`.

The total is the real part of an analytic function. So adding γ to every level's radiation width
folds it with a Lorentzian, exactly, and that can be divided out of its Fourier transform again.
With γ near the Doppler width, a grid needs to resolve no more than that.
"""

import numpy as np
from ladders import (
    State,
    cross_sections_of,
    doppler_width,
    long_goe_levels,
    periodic_pole,
    reich_moore,
    states_at,
    stratified_amplitudes,
)
from scipy import fft
from urr_decks import cross_sections

STEPS = 5
"""In a Doppler width."""
ADDED_WIDTH = 1.2
"""γ, in Doppler widths."""


def broadened(values, step, doppler, added_width=0):
    times = 2 * np.pi * fft.rfftfreq(len(values), step)
    gain = np.exp(added_width * times / 2 - (doppler * times) ** 2 / 4)
    return fft.irfft(fft.rfft(values) * gain, len(values))


def made_up_transmissions(model, values, edges, thicknesses, seed, temperature=300):
    """(thicknesses, bins): the true transmissions of one ladder that spans all the `edges` in eV.

    They hold its self-shielding and resonance scatter, but no error of measurement. The ladder's
    averages follow the model with energy. It lies on an even grid in √E, where Δ is constant.
    """
    rng, doppler = np.random.default_rng(seed), doppler_width(model, 1, temperature) / 2
    start, end = 0.9 * np.sqrt(edges[0]), 1.05 * np.sqrt(edges[-1])
    points = fft.next_fast_len(int(STEPS * (end - start) / doppler))
    root, step = np.linspace(start, end, points, endpoint=False, retstep=True)
    nodes = np.geomspace(start, end, 400)

    def on_grid(at_nodes):
        return np.interp(root, nodes, at_nodes)

    total = np.zeros(points)
    for state in states_at(model, values, nodes**2):
        # Widths are in units of the spacing here, and the poles' strengths make up for that.
        spacing = on_grid(state.spacing / (2 * nodes))
        channels = [
            (name, on_grid(width / state.spacing), on_grid(y), on_grid(phase))
            for name, width, y, phase in state.channels
        ]
        widths = on_grid(state.radiation_width / (2 * nodes)) + ADDED_WIDTH * doppler
        summed, count = _poles(spacing, widths, step, rng)
        amplitudes = rng.normal(size=(len(channels), count))
        along = State(on_grid(state.area), spacing, widths, channels)
        total += reich_moore(along, amplitudes, summed, points)["total"]
    # Without its trend, the total has no step where the period ends.
    trend = on_grid(cross_sections(model, ["total"], nodes**2, values)["total"])
    total = trend + broadened(total - trend, step, doppler, ADDED_WIDTH * doppler)
    weighted = root * np.exp(-np.outer(thicknesses, total))
    cuts = root.searchsorted(np.sqrt(edges))
    return (np.add.reduceat(weighted, cuts, axis=1) / np.add.reduceat(root, cuts))[:, :-1]


def _poles(spacing, widths, step, rng):
    """`summed` for `reich_moore`, and the number of levels, from their averages at each point."""
    points, number = len(spacing), np.cumsum(step / spacing)
    count = round(number[-1])
    places = number.searchsorted(long_goe_levels(count, rng) * number[-1])
    # The widths differ so little that each pole is a mean of the narrowest and the widest.
    ends = widths.min(), widths.max()
    poles = [periodic_pole(width, points * step, points) for width in ends]
    wide = np.interp(widths[places], ends, [0, 1])
    sizes = np.array([1 - wide, wide]) * spacing[places] * number[-1] / count

    def summed(strengths):
        combs = (fft.fft(np.bincount(places, size * strengths, points)) for size in sizes)
        return fft.ifft(sum(pole * comb for pole, comb in zip(poles, combs, strict=True)))

    return summed, count


def ladder_shielding(model, values, energy, temperature, thicknesses, reactions, levels, seed):
    """(1 + reactions, thicknesses): ln F and each ln R, from a ladder of so many `levels` a state.

    States are independent, so the mean of a product over them is the product of their means.
    """
    rng, doppler = np.random.default_rng(seed), doppler_width(model, energy, temperature)
    added = 0 if reactions else ADDED_WIDTH * doppler
    log_factor, shielded, dilute = 0, 0, 0
    for state in states_at(model, values, energy):
        length, width = levels * state.spacing, state.radiation_width + added
        step = min(width / (6 if added else 2 if doppler else 4), state.spacing / 20)
        points = fft.next_fast_len(int(length / step))
        wider = state._replace(radiation_width=width)
        found = cross_sections_of(
            wider, length, points, rng, long_goe_levels, stratified_amplitudes
        )
        total, *partials = (
            broadened(found.get(name, np.zeros(points)), length / points, doppler, added)
            for name in ("total", *reactions)
        )
        partials = np.reshape(partials, (-1, points))
        passed = np.exp(-np.outer(thicknesses, total - total.mean()))
        log_factor += np.log(passed.mean(axis=1))
        shielded += partials @ passed.T / passed.sum(axis=1)
        dilute += partials.mean(axis=1, keepdims=True)
    return np.vstack([log_factor, np.log(shielded / dilute)])
