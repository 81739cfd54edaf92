"""Fits of thick samples: the surfaces' own check, and real data."""

import numpy as np
import pytest
import yaml
from discrepant import run
from thick_decks import DECKS, STD, TRUE, deck_of, table, uranium
from urr_decks import cross_sections

from bmcfit.experiments.shielding import centring, surface
from bmcfit.workflow.report import make_entry

EXAMPLE = DECKS / "u238-thick.yaml"
ENERGIES, THICKNESSES = np.geomspace(4e3, 4e4, 6), np.array([0.02, 0.1])
TANTALUM = """
model:
  type: urr
  target: Ta-181
  max_l: 2
  levels: [[6.237 keV, 9/2-], [136.262 keV, 9/2+]]
  resonance_scatter: true
parameters:
  S0: {value: 1.2e-4, uncertainty: 0.6e-4}
  S1: {distribution: lognormal, value: 0.5e-4, uncertainty: 40%}
  S2: {distribution: lognormal, value: 2.3e-4, uncertainty: 40%}
  scattering_radius: {value: 7.6 fm, uncertainty: 0.3 fm}
  Rinf1: {value: 0, uncertainty: 0.15}
  D0: {value: 4.17 eV, uncertainty: 5%}
  Gg0: 60.5 meV
unrecognized: auto
"""


def exact(values):
    total = cross_sections(uranium(), ["total"], ENERGIES, values)["total"]
    found = uranium().shielding("U-238", [], values, ENERGIES, THICKNESSES, 300)
    return np.exp(found.log_transmission - np.outer(total, THICKNESSES)).ravel()


def deck_with(measured, **keys):
    columns = {"energy_eV": ENERGIES.repeat(2), "thickness": np.tile(THICKNESSES, len(ENERGIES))}
    data = table(**columns, value=measured, uncertainty=1e-3)
    return deck_of(
        {"a": {"observable": "transmission", "data": data, "temperature": "300 K"}}, **keys
    )


def test_the_fit_is_that_of_the_quadrature_itself():
    """Gauss-Newton steps, with the quadrature in place of any surface."""
    measured = exact(TRUE | {"S0": 0.8e-4, "Rinf0": -0.1})
    prior, std = (np.array([each[name] for name in STD]) for each in (TRUE, STD))

    def residuals(w):
        found = exact(TRUE | dict(zip(STD, prior + std * w, strict=True)))
        return np.append((found - measured) / 1e-3, w)

    w = np.zeros(len(std))
    for _ in range(4):
        slopes = np.array([residuals(w + h) - residuals(w - h) for h in 0.1 * np.eye(4)]).T / 0.2
        w -= np.linalg.lstsq(slopes, residuals(w))[0]
    expected = std * np.sqrt(np.linalg.inv(slopes.T @ slopes).diagonal())
    posterior = run(deck_with(measured), nuisance="fix").posterior
    assert (np.abs(posterior.mean - prior - std * w) < 0.02 * expected).all()
    np.testing.assert_allclose(posterior.std, expected, rtol=0.01)


def test_an_answer_far_from_a_vague_prior_is_found():
    std = STD | {"S0": 3e-4}
    result = run(deck_with(exact(TRUE), centre=TRUE | {"S0": 4e-4}, std=std), "bmc", precision=0.05)
    assert result.converged
    assert abs(result.posterior.mean[0] - TRUE["S0"]) < 0.5 * result.posterior.std[0]


def test_a_poor_surface_is_rebuilt_and_else_gives_a_fault(monkeypatch):
    deck = deck_with(exact(TRUE | {"S0": 0.75e-4}))
    good = run(deck)
    monkeypatch.setattr(centring, "centred", lambda assembly, _: assembly)
    rebuilt = run(deck)
    assert rebuilt.converged
    assert abs(rebuilt.posterior.mean[0] - good.posterior.mean[0]) < 0.03 * good.posterior.std[0]
    monkeypatch.setattr(surface.Surfaces, "refined", lambda self, *_: self)
    poor = run(deck)
    assert "surface that stands in" in poor.faults[0]
    assert "`--set solver.nuisance=fit`" in poor.faults[0]
    moved = np.abs(poor.posterior.mean - good.posterior.mean) / good.posterior.std
    assert 0.05 < moved.max() < 1.2 * poor.diagnostics["self_shielding_error"]


def test_the_error_of_the_quadrature_reaches_the_result_and_the_report_is_rebuilt():
    result = run(deck_with(exact(TRUE)))
    assert result.nuisance.names == ("U-238.self_shielding_error",)
    assert result.posterior.covariance_systematic[0, 0] > 0.01 * result.posterior.std[0] ** 2
    (panel,) = make_entry("a", result).panels.values()
    np.testing.assert_allclose(panel.band.posterior[1], exact(TRUE), rtol=1e-3)


def from_exfor(path, subentries, **keys):
    deck = yaml.safe_load(EXAMPLE.read_text())
    common = {"observable": "transmission", "uncertainty": "DATA-ERR", **keys}
    deck["experiments"] = {
        f"s{each}": {"data": {"exfor": str(path), "subentry": each}, **common}
        for each in subentries
    }
    return run(deck, nuisance="fit")


def test_two_measurements_of_uranium_agree(reference_data):
    percent = {"value": 1, "uncertainty": "1%"}
    fits = [
        from_exfor(
            reference_data / "data/exfor/41016.x4",
            range(41016002, 41016009),
            temperature="300 K",
            thickness_scale=percent,
        ),
        from_exfor(
            reference_data / "data/more-exfor/10577.x4",
            [*range(10577004, 10577011), 10577041, 10577042],
            energy_range=[4e3, 1.02e5],
            normalization=percent,
            thickness_scale=percent,
        ),
    ]
    assert [fit.misfit.points for fit in fits] == [99, 288]
    assert all(fit.converged and fit.misfit.chi2 < 1.25 * fit.misfit.points for fit in fits)
    (first, a), (second, b) = ((fit.posterior.mean[0], fit.posterior.std[0]) for fit in fits)
    assert abs(first - second) < 2 * np.hypot(a, b)
    assert first == pytest.approx(0.9e-4, abs=2 * a)


def test_raw_channels_of_tantalum_give_its_strength_function(reference_data):
    """RIPL-3 has S0 = (1.7 ± 0.2)e-4: Capote et al., Nucl. Data Sheets 110, 3107 (2009)."""
    deck = yaml.safe_load(TANTALUM)
    deck["experiments"] = {
        f"s{each}": {
            "observable": "transmission",
            "data": {"exfor": str(reference_data / "data/more-exfor/14836.x4"), "subentry": each},
            "bins": {"from": "3 keV", "to": "100 keV", "points": 30},
            "temperature": "300 K",
            "normalization": {"value": 1, "uncertainty": "2%"},
        }
        for each in range(14836002, 14836005)
    }
    result = run(deck)
    assert result.converged
    assert result.posterior.std[0] < 0.6 * result.prior.std[0]
    assert result.posterior.mean[0] == pytest.approx(1.7e-4, abs=0.4e-4)
