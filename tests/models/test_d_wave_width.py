"""`Gg2`: the radiation width of the states that only d waves form."""

import numpy as np
import pytest
from endf_cases import CASES, PARSER, export, fit
from urr_decks import assert_exact_derivatives, cross_sections, stage_of, urr

import bmcfit
from bmcfit.models.base import Reaction

TANTALUM = "target: Ta-181\nmax_l: 3\nlevels: [[6.237 keV, 9/2-]]"
VALUES = {"S0": 1.7e-4, "S1": 5e-5, "S2": 2.5e-4, "S3": 1e-4, "Rinf0": -0.02, "D0": 4.2}
VALUES |= {"Gg0": 0.063, "Gg1": 0.055}
ENERGIES = [2e4, 3e5]


def test_equal_to_the_s_wave_width_it_changes_nothing():
    found, expected = (
        cross_sections(urr(TANTALUM), ["capture"], ENERGIES, VALUES | extra)["capture"]
        for extra in ({"Gg2": 0.063}, {})
    )
    np.testing.assert_allclose(found, expected, rtol=1e-14)


def test_derivatives_are_exact():
    reactions, free = ["capture", "elastic", "inelastic"], ["Gg0", "Gg1", "Gg2", "S2"]
    stage = stage_of(urr(TANTALUM), reactions, ENERGIES, VALUES | {"Gg2": 0.03}, free)
    assert_exact_derivatives(*stage)


def test_scatter_and_self_shielding_follow_it():
    """With d waves alone on a target of spin 0, `Gg2` does what `Gg0` does without it."""
    model = urr("target: U-238\nmax_l: 2\nlevels: []\nresonance_scatter: true")
    values = {"S0": 1e-14, "S1": 1e-14, "S2": 3e-4, "Rinf0": -0.1, "D0": 20.0, "Gg1": 0.02}
    capture, low = Reaction("U-238", "capture"), np.array([1e5])

    def outcomes(widths):
        variance = model.scatter([capture], values | widths).within([capture], low, 1.1 * low)
        shielding = model.shielding("U-238", ["capture"], values | widths, low, np.ones(1), 300.0)
        return [variance.item(), shielding.log_ratios["capture"].item()]

    found = outcomes({"Gg0": 0.02, "Gg2": 0.06})
    np.testing.assert_allclose(found, outcomes({"Gg0": 0.06}), rtol=1e-3)
    assert not np.isclose(found, outcomes({"Gg0": 0.02}), rtol=0.05, atol=0).any()


def test_an_export_holds_it_and_its_uncertainty(tmp_path):
    prior = "parameters.Gg2={value: 90 meV, uncertainty: 10%}"
    result = fit(tmp_path, "Au-197", prior, "parameters.scattering_radius=9.4")
    low = CASES["Au-197"][2][0]
    export(result, tmp_path / "o", "--covariance", "mf32", "--energy-range", low, 2 * low)
    tape, posterior = PARSER.parsefile(tmp_path / "o"), bmcfit.load(result).posterior
    names = list(bmcfit.load(result).parameters.names)
    even, own = (names.index(name) for name in ("Gg0", "Gg2"))
    d_waves = tape[2][151]["isotope"][0]["range"][-1]["l_group"][2]["j_group"]
    # Gold has spin 3/2, so s waves form J = 1 and 2.
    expected = [posterior.mean[even if each["AJ"] in (1, 2) else own] for each in d_waves]
    assert [each["GG"][0] for each in d_waves] == pytest.approx(expected, rel=1e-5)
    # The last ladder's parameters are D, GN0, GG and GX.
    variance = tape[32][151]["isotope"][0]["range"][-1]["RV"][-2][0]
    relative = posterior.covariance[own, own] / posterior.mean[own] ** 2
    assert variance == pytest.approx(relative, rel=1e-3)
