"""Predicted capture beside the neutron standards, as scripts/check_standards.py compares them."""

import runpy
from types import SimpleNamespace

import numpy as np
import pytest
from example_study import ROOT

script = SimpleNamespace(**runpy.run_path(str(ROOT / "scripts" / "check_standards.py")))


def test_the_bins_of_a_standard_hold_its_energies(tmp_path):
    rows = "".join(f"{kev},1,0.1\n" for kev in (7.5, 8.5, 9.5, 15, 20, 24))
    (tmp_path / "table.csv").write_text(f"energy_keV,cross_section_b,uncertainty_b\n{rows}")
    standard = script.read_standard(tmp_path / "table.csv", 8e3, 20e3)
    np.testing.assert_allclose(standard.energy, [8.5e3, 9.5e3, 15e3, 20e3])
    np.testing.assert_allclose(standard.bounds, [8e3, 9e3, 10e3, 17.5e3, 22e3])


@pytest.mark.parametrize(("nuclide", "bare", "most"), [("U-238", 3.1, 2.1), ("Au-197", 2.2, 1.0)])
def test_the_terms_bring_capture_nearer_to_the_standard(reference_data, nuclide, bare, most):
    deck, table, low, high = script.CASES[nuclide]
    standard = script.read_standard(reference_data / "data" / "standards" / table, low, high)
    before, after = (script.predict(deck, standard.energy, on, "fit") for on in ((), script.TERMS))
    assert (before.converged, after.converged) == (False, True)
    assert script.rms(script.differences(before, standard)) == pytest.approx(bare, abs=0.05)
    plain = script.rms(script.differences(after, standard))
    scatter = script.relative_scatter(deck, standard)
    assert script.rms(script.differences(after, standard, scatter)) < plain < most
