"""How often a first deck's priors cover the truth: on made-up lists of levels, and on RIPL."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
from ladders import long_goe_levels

from bmcfit.models.nuclides import SpinParity, look_up
from bmcfit.models.urr.compound import constant_defaults
from bmcfit.models.urr.nucleus import Nucleus
from bmcfit.workflow.starter.missed_levels import level_statistics
from bmcfit.workflow.starter.priors import Priors


class LevelList(NamedTuple):
    """Levels with D0 = 1 and a mean reduced width of 1. Each fault grows with e = E/top."""

    levels: int
    sequences: int = 1
    miss: float = 0.0
    """A level is seen with the probability 1/(1 + (miss e^1.5/w)²)."""
    merge: float = 0.0
    """Neighbours that are closer than merge × e become one level."""
    p_wave: float = 0.0
    """There are 0.9 false levels in a spacing, with the mean width p_wave × e."""

    def draw(self, rng):
        top, each = self.levels, self.levels // self.sequences
        energies = top * np.concatenate([long_goe_levels(each, rng) for _ in range(self.sequences)])
        widths = rng.chisquare(1, len(energies))
        if self.p_wave:
            false = rng.uniform(0, top, rng.poisson(0.9 * top))
            energies = np.append(energies, false)
            widths = np.append(widths, self.p_wave * false / top * rng.chisquare(1, len(false)))
        order = energies.argsort()
        energies, widths = energies[order], widths[order]
        starts = np.flatnonzero(np.diff(energies, prepend=-1) >= self.merge * energies / top)
        energies, widths = energies[starts], np.add.reduceat(widths, starts)
        seen = rng.random(len(widths)) < 1 / (
            1 + (self.miss * (energies / top) ** 1.5 / widths) ** 2
        )
        return energies[seen], widths[seen]

    def pulls(self, trials, seed=0):
        """The errors of ln D0 and ln S0 over their stated ones, (lists that gave an answer, 2)."""
        rng = np.random.default_rng(seed)
        lists = (self.draw(rng) for _ in range(trials))
        found = (level_statistics(*each, self.levels, self.sequences, np.inf) for each in lists)
        return np.array(
            [np.log([f.spacing, f.strength]) / np.sqrt(f.covariance.diagonal()) for f in found if f]
        )


LISTS = (
    LevelList(200),
    LevelList(50, miss=0.1),
    LevelList(200, miss=0.1),
    LevelList(200, 2, miss=0.5),
    LevelList(1000, miss=0.1),
    LevelList(200, 2, miss=0.1, merge=0.15),
    LevelList(200, miss=0.02, p_wave=0.05),
)


def trend_pulls(folder):
    """By quantity and nuclide, how far RIPL-4's value is from the trend, in its lognormal width."""
    rows = (
        line.split() for line in next(folder.rglob("resonances_L0.dat")).read_text().split("\n")
    )
    pulls = defaultdict(dict)
    for _, _, mass, symbol, _, spin, *_ in (row for row in rows if row and row[0] != "#"):
        name = f"{symbol}-{mass}"
        name += "m" if name in ("Ag-110", "Ta-180", "Am-242") else ""
        target = look_up(name)
        target = target._replace(ground=target.ground or SpinParity(float(spin), 1))
        nucleus = Nucleus(name, target, 1)
        compound = constant_defaults(nucleus)
        excitation = compound["binding_energy"] - compound["pairing_energy"]
        trends, measured = (Priors(nucleus, excitation, nucleus.default_radius) for _ in range(2))
        measured.take_ripl(folder)
        for quantity in ("D0", "S0", "S1", "Gg0", "Gg1"):
            if "resonances_L" in measured[quantity].source:
                mean, uncertainty, _ = trends[quantity]
                variance = np.log1p(uncertainty**2)
                error = np.log(measured[quantity].value / mean) + variance / 2
                pulls[quantity][name] = error / np.sqrt(variance)
    return pulls
