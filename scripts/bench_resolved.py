"""The resolved range beside NJOY and NEREIDS, and whole commands. All times are CPU seconds.

    python scripts/bench_resolved.py --njoy PU241_TAPE --nereids U238_TAPE --commands [DECK ...]

`--njoy` needs njoy on the PATH, and `--nereids` needs `pip install nereids`. Each peer runs on one
thread. bmcfit's times hold all its set-up, and no result is kept from one repeat for the next.
"""

import os

os.environ["OPENBLAS_NUM_THREADS"] = os.environ["RAYON_NUM_THREADS"] = "1"

import argparse
import json
import shutil
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from make_resolved_deck import make
from whole_process import BMCFIT, EXAMPLE, best_of, measure

from bmcfit.deck.sources import Source
from bmcfit.experiments.energy.broadening import broadened
from bmcfit.experiments.energy.quadrature import at
from bmcfit.experiments.energy.scope import Broadening
from bmcfit.experiments.energy.stages import at_energies, exact_stage
from bmcfit.experiments.expression import exp
from bmcfit.models.base import Reaction
from bmcfit.workflow.study import open_study

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))

KELVIN, NJOY_TOLERANCE = 293.6, 5e-5
THICKNESS, TRANSMISSION_TOLERANCE = 1e-3, 2e-4
REACTIONS = {1: "total", 2: "elastic", 18: "fission", 102: "capture"}


def timed(function, repeats=3):
    """Its result, and its least time."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        result = function()
        times.append(time.process_time() - start)
    return result, min(times)


def model_of(tape):
    deck = {
        "model": {"type": "resolved", "endf": str(tape.resolve())},
        "parameters": {"elastic_background": {"value": 0, "uncertainty": 1}},
        "experiments": {},
        "predict": {"energies": [1.0]},
    }
    return open_study(Source("deck", json.dumps(deck).encode())).design.model


def evaluated(bound, formulas):
    return exact_stage(bound, formulas)(np.zeros((1, 1)))[:, 0]


def beside_njoy(tape, folder):
    """All four cross sections, at each of the energies that NJOY gives in the resolved range."""
    from njoy_runs import sections, table

    bound, reading = timed(lambda: model_of(tape), 1)
    (nuclide,), material = bound.model.nuclides, tape.read_text().splitlines()[1][66:70]
    top = bound.model.span(nuclide)[1]
    shutil.copy(tape, folder / "tape20")
    (folder / "cards").write_text(
        f"moder\n20 -25\nreconr\n-25 -21/\n''/\n{material} 0/\n{NJOY_TOLERANCE}/\n0/\n"
        f"broadr\n-25 -21 -22/\n{material} 1/\n{NJOY_TOLERANCE} {top}/\n{KELVIN}/\n0/\n"
        "moder\n-22 23\nstop\n"
    )
    peer = measure(["sh", "-c", "exec njoy < cards"], folder).cpu_seconds
    found = sections((folder / "tape23").read_text())
    curves = {mt: table(found[3, mt]) for mt in REACTIONS if (3, mt) in found}
    # NJOY's kernel runs into the unresolved range at the top, and off its grid at the bottom.
    curves = {mt: c[:, (c[0] > 1e-3) & (c[0] < 0.99 * top)] for mt, c in curves.items()}
    formulas = [
        at_energies({Reaction(nuclide, REACTIONS[mt]): 1}, c[0], KELVIN) for mt, c in curves.items()
    ]
    values, own = timed(lambda: evaluated(bound, formulas))
    error = np.abs(values / np.concatenate([c[1] for c in curves.values()]) - 1).max()
    print(f"{nuclide}, {len(values):,} broadened values, which differ by at most {error:.1e}")
    print(f"  NJOY {peer:.2f}, bmcfit {own:.3f}: {peer / own:.0f} times")
    print(f"  with {reading:.3f} to read the tape: {peer / (own + reading):.0f} times")


def beside_nereids(tape):
    """NEREIDS broadens on the energies that it is given, so those are doubled until it agrees."""
    import nereids

    bound, levels = model_of(tape), nereids.load_endf_file(str(tape))
    total = {Reaction(bound.model.nuclides[0], "total"): 1.0}
    for count in 1000 * 2 ** np.arange(10):
        energies = np.geomspace(1, 100, count)

        def formula(scope, energies=energies):
            own = broadened(scope, Broadening(KELVIN))
            return own.average_of(lambda sigma: exp(sigma * -THICKNESS), total, at(energies))

        values, own = timed(lambda f=formula: evaluated(bound, [f]))
        theirs, peer = timed(
            lambda e=energies: nereids.forward_model(e, [(levels, THICKNESS)], KELVIN), 1
        )
        if (error := np.abs(theirs - values).max()) < TRANSMISSION_TOLERANCE:
            break
    print(f"Transmission at {count:,} energies from 1 to 100 eV, which differs by {error:.1e}")
    print(f"  NEREIDS {peer:.2f}, bmcfit {own:.3f}: {peer / own:.0f} times")


def whole_commands(decks, folder):
    def run(deck, *options):
        return [BMCFIT, "run", deck, "-o", folder / "result.h5", *options]

    small = {deck.name: run(deck) for deck in [EXAMPLE.with_name("rh103.yaml"), *decks]}
    large = {
        "99 parameters, 20,000 points, BMC": run(make(folder / "a", 33, 20_000)),
        "501 parameters, 100,000 points, GLS": run(
            make(folder / "b", 167, 100_000), "--method", "gls"
        ),
    }
    for name, cost in (best_of(3, small) | best_of(1, large)).items():
        print(f"{name}: {cost.cpu_seconds:.2f} s, {cost.megabytes:.0f} MB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--njoy", type=Path, metavar="TAPE")
    parser.add_argument("--nereids", type=Path, metavar="TAPE")
    parser.add_argument("--commands", type=Path, nargs="*", metavar="DECK")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if options.njoy:
            beside_njoy(options.njoy, Path(scratch))
        if options.nereids:
            beside_nereids(options.nereids)
        if options.commands is not None:
            whole_commands(options.commands, Path(scratch))
