"""What a thick sample's data state of it, and the errors that its factor carries."""

import numpy as np
import pytest
from discrepant import run
from scipy import integrate
from thick_decks import TRUE, assembly_of, calculated, deck_of, table, unweighted, uranium
from urr_decks import cross_sections

from bmcfit.errors import InputError

ROOM = {"temperature": "300 K"}


def transmission(thickness, error, **keys):
    columns = {"thickness": thickness, "thickness_uncertainty_atoms/b": error}
    data = table(energy_eV=[2e4, 3e4], value=0.5, uncertainty=1e-3, **columns)
    return deck_of({"a": {"observable": "transmission", "data": data, **ROOM, **keys}})


def test_a_stated_error_of_the_thickness_is_its_prior(tmp_path):
    def prior_of(deck):
        design = assembly_of(deck, tmp_path).design
        return dict(zip(design.names, design.prior.std, strict=True))

    assert prior_of(transmission(0.05, 0.001))["a.thickness_scale"] == pytest.approx(0.02)
    assert "a.thickness_scale" not in prior_of(transmission(0.05, 0.001, thickness_scale=1))
    with pytest.raises(InputError, match="each with an uncertainty of its own"):
        prior_of(transmission([0.05, 0.04], 0.001))


def test_exfor_gives_the_error_of_a_thickness_and_the_indicator(reference_data, tmp_path):
    def design_of(observable, subentry):
        data = {"exfor": str(reference_data / "data/more-exfor/10577.x4"), "subentry": subentry}
        keys = {"data": data, "uncertainty": "DATA-ERR", "energy_range": ["4 keV", "30 keV"]}
        return assembly_of(deck_of({"a": {"observable": observable, **keys}}), tmp_path).design

    design = design_of("transmission", 10577004)
    std = design.prior.std[design.names.index("a.thickness_scale")]
    assert std == pytest.approx(0.00008 / 0.00758, rel=1e-4)
    assert (
        design_of("self_indication", 10577011).experiments[0].observable.sample.indicator == 0.00379
    )


def test_an_indicator_counts_through_its_whole_depth():
    energies, filter_, indicator = np.array([2e3, 1e4]), 0.04, 0.01
    total = cross_sections(uranium(), ["total"], energies, TRUE)["total"]

    def counts(start):
        paths = start + indicator * np.linspace(1e-9, 1, 41)
        found = uranium().shielding("U-238", ["capture"], TRUE, energies, paths, 300)
        logs = found.log_transmission + found.log_ratios["capture"] - np.outer(total, paths)
        return integrate.simpson(np.exp(logs), x=paths)

    def found(thickness):
        keys = {"thickness": filter_, "indicator_thickness": thickness, **ROOM}
        return calculated(deck_of({"a": unweighted("self_indication", energies, **keys)}))["a"]

    np.testing.assert_allclose(found(indicator).calculated, counts(filter_) / counts(0), rtol=1e-3)
    assert found(indicator).calculated[0] > 1.1 * found(0).calculated[0]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (ROOM, "as in `indicator_thickness"),
        (ROOM | {"indicator_thickness": -1}, "cannot be negative"),
        ({"indicator_thickness": 0, "temperature": 27}, "needs its unit, as in `27 K`"),
        ({"indicator_thickness": 0, "temperature": {"value": 27, "uncertainty": "5%"}}, "its unit"),
    ],
)
def test_nothing_of_a_sample_is_guessed(keys, message):
    with pytest.raises(InputError, match=message):
        run(deck_of({"a": unweighted("self_indication", [1e4, 2e4], thickness=0.01, **keys)}))


def test_a_yield_is_uncertain_by_what_energy_loss_does_to_it(tmp_path):
    """Monte Carlo transport on these cross sections gains 0.3, 0.8 and 4.5% from energy loss."""
    levels = [[77351.0, "1/2+"], [268788.0, "3/2+"], [279000.0, "5/2+"]]
    gold = {"S0": 1.93e-4, "S1": 5.64e-5, "S2": 3.48e-4, "Rinf0": -0.146, "D0": 15.5}
    gold |= {"Gg0": 0.128, "Gg1": 0.06}
    disc = {"radius": "4 cm", "depth": "5 mm", "beam_radius": "2 cm"}
    experiment = unweighted("capture_yield", [3e4, 1e5, 3e5], thickness=0.03, disc=disc, **ROOM)
    deck = deck_of({"a": experiment}, gold, {"S0": 1e-6}, target="Au-197", max_l=2, levels=levels)
    problem = assembly_of(deck, tmp_path).problem
    values = np.tile(problem.prior.mean[:, None], 2)
    values[problem.names.index("Au-197.energy_loss_error"), 1] = 1
    yields = problem.terms[0].calculated(problem.model(values[problem.model_rows]), values)
    in_std = np.array([0.003, 0.008, 0.045]) / (yields[:, 1] / yields[:, 0] - 1)
    assert ((in_std > 0.5) & (in_std < 1.3)).all()


@pytest.mark.parametrize("heading", ["n (at/b)", "Areal density [atoms/barn]"])
def test_thicknesses_under_another_heading_are_not_ignored(heading):
    experiment = unweighted("transmission", [1e4, 2e4], {heading: [0.01, 0.05]}, **ROOM)
    found = calculated(deck_of({"a": experiment}))["a"].calculated
    assert found[0] > 0.8 > 0.6 > found[1]
    with pytest.raises(InputError, match="several thicknesses"):
        calculated(deck_of({"a": experiment | {"thickness": 0.01}}))
