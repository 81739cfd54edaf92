"""The made-up decks of scripts/make_deck.py, which the benchmarks time."""

import runpy
from pathlib import Path

import pytest
from scipy.stats import chi2

import bmcfit

write_deck = runpy.run_path(str(Path(__file__).parents[1] / "scripts/make_deck.py"))["write_deck"]


@pytest.mark.parametrize(("kind", "parameters"), [("element", 21), ("fissile", 15)])
def test_the_data_scatter_as_they_state(tmp_path, kind, parameters):
    deck = write_deck(tmp_path / "deck.yaml", kind, isotopes=3)
    result = bmcfit.run(deck, method="gls", overrides={"solver.nuisance": "fit"}, write=False)
    assert len(result.parameters.names) == parameters
    assert 0.001 < chi2.cdf(result.misfit.chi2, result.misfit.points) < 0.999


def test_the_seed_fixes_the_deck(tmp_path):
    first, again, other = (
        write_deck(tmp_path / "deck.yaml", "element", 2, seed).read_text() for seed in (1, 1, 2)
    )
    assert first == again != other
