"""The observables of thick samples, against ladders, closed forms and the model's quadrature."""

import re

import numpy as np
import pytest
import yaml
from reference_cases import physics_reference
from shielded_nuclides import shielded_nuclide
from thick_decks import DECKS, TRUE, assembly_of, calculated, deck_of, table, unweighted, uranium
from urr_decks import cross_sections

from bmcfit.errors import InputError
from bmcfit.experiments.shielding.disc import flights, reaction_yield
from bmcfit.experiments.shielding.sample import Disc

ENERGIES = np.geomspace(4e3, 6e4, 6)
"""So few that the model runs at each, however poor the data are."""
DISC = {"radius": "4 cm", "depth": "0.5 mm", "beam_radius": "3.7 cm"}
THIN = {"indicator_thickness": 0}


def shielding(thickness, temperature=300, energies=ENERGIES):
    found = uranium().shielding(
        "U-238", ["capture"], TRUE, energies, np.array([thickness]), temperature
    )
    return found.log_transmission[:, 0], found.log_ratios["capture"][:, 0]


def dilute(thickness, energies=ENERGIES):
    return np.exp(-thickness * cross_sections(uranium(), ["total"], energies, TRUE)["total"])


@pytest.mark.parametrize("nuclide", ["U-238", "Au-197"])
def test_yields_and_self_indication_meet_the_ladders(nuclide):
    reference = physics_reference("capture-disc", nuclide)
    values = reference["parameters"]
    parameters = values | {"S0": {"value": values["S0"], "uncertainty": "1%"}}
    for energy in {case["energy"] for case in reference["discs"]}:
        experiments, expected = {}, []
        for case in (c for c in reference["discs"] + reference["filters"] if c["energy"] == energy):
            keys = {"thickness": case["thickness"], "temperature": f"{case['temperature']} K"}
            if "Fc" in case:
                sizes = case["radius"], case["thickness"], case["beam_radius"]
                disc = {key: f"{size} cm" for key, size in zip(DISC, sizes, strict=True)}
                kinds = {"capture_yield": keys | {"disc": disc}}
            else:
                kinds = {"self_indication": keys | THIN, "transmission": keys}
            for kind, own in kinds.items():
                experiment = unweighted(kind, [energy], **own)
                experiment["data"]["rows"][0][1] += len(experiments) / 100
                experiments[f"e{len(experiments)}"] = experiment
            expected.append(case)
        deck = {"model": reference["model"], "parameters": parameters, "experiments": experiments}
        factors = (each.self_shielding.item() for each in calculated(deck).values())
        for case in expected:
            if "Fc" in case:
                assert next(factors) == pytest.approx(case["Fc"], rel=0.005)
            else:
                assert next(factors) / next(factors) == pytest.approx(case["R"], rel=0.01)


def test_a_disc_that_only_absorbs_yields_what_it_stops():
    rule, total = flights(Disc(10.0, 5.0), 0.1, 12), np.array([12.0])
    sections = np.full((1, len(rule.paths)), 12.0)
    found = reaction_yield(rule, total, np.zeros((1, len(rule.knots))), sections / 4, sections)
    assert found.item() == pytest.approx((1 - np.exp(-1.2)) / 4, rel=1e-9)


def test_a_table_may_hold_several_thicknesses_and_temperatures():
    samples = [(0.02, 100), (0.02, 900), (0.1, 100)]
    thickness, temperature = np.tile(np.array(samples).T, len(ENERGIES))
    columns = {"thickness": thickness, "temperature_K": temperature}
    deck = deck_of({"a": unweighted("transmission", ENERGIES.repeat(3), columns)})
    found = calculated(deck)["a"]
    for index, (n, kelvin) in enumerate(samples):
        log_factor = shielding(n, kelvin)[0]
        np.testing.assert_allclose(np.log(found.self_shielding[index::3]), log_factor, rtol=1e-3)
        expected = dilute(n) * np.exp(log_factor)
        np.testing.assert_allclose(found.calculated[index::3], expected, rtol=3e-4)


def test_many_channels_are_compressed_and_keep_their_values(tmp_path):
    energies = np.geomspace(4e3, 1.2e5, 2001)
    columns = {"thickness": np.resize([0.1, 0.05], len(energies))}
    experiment = unweighted(
        "self_indication", energies, columns, temperature="300 K", indicator_thickness=0
    )
    experiment["data"]["rows"] = [[e, y, 1.0, n] for e, y, _, n in experiment["data"]["rows"]]
    std = {"S0": 1e-10}
    problem = assembly_of(deck_of({"a": experiment}, std=std), tmp_path).problem
    values = problem.prior.mean[:, None]
    found = problem.terms[0].calculated(problem.model(values[problem.model_rows]), values)
    expected = dilute(0.1, energies[::200]) * np.exp(sum(shielding(0.1, 300, energies[::200])))
    np.testing.assert_allclose(found[::200, 0], expected, rtol=1e-3)
    assert problem.terms[0].width < 70


def test_a_mixture_shields_each_nuclide_at_its_own_thickness():
    thorium, values = shielded_nuclide("Th-232")
    nuclides = {
        "U-238": {"max_l": 1, "levels": [["44.916 keV", "2+"]]},
        "Th-232": {"max_l": 1, "levels": []},
    }
    parameters = {f"U-238.{name}": value for name, value in TRUE.items()}
    parameters |= {f"Th-232.{name}": value for name, value in values.items()}
    parameters["U-238.S0"] = {"value": TRUE["S0"], "uncertainty": "5%"}
    energies, sample = np.array([5e3, 2e4]), {"U-238": 0.7, "Th-232": 0.3}
    experiment = unweighted(
        "self_indication",
        energies,
        thickness=0.1,
        temperature="300 K",
        sample=sample,
        indicator_thickness=0,
    )
    deck = {"model": {"type": "urr", "nuclides": nuclides}, "parameters": parameters}
    found = calculated(deck | {"experiments": {"a": experiment}})["a"].self_shielding
    log_factor, log_ratio = shielding(0.07, 300, energies)
    other = thorium.shielding("Th-232", ["capture"], values, energies, np.array([0.03]), 300)
    first = 0.7 * cross_sections(uranium(), ["capture"], energies, TRUE)["capture"]
    second = 0.3 * cross_sections(thorium, ["capture"], energies, values)["capture"]
    counted = first * np.exp(log_ratio) + second * np.exp(other.log_ratios["capture"][:, 0])
    expected = np.exp(log_factor + other.log_transmission[:, 0]) * counted / (first + second)
    np.testing.assert_allclose(found, expected, rtol=5e-4)


def test_a_thin_disc_yields_its_fission_cross_section():
    model, values = shielded_nuclide("U-235")
    fission = [
        {"spin_parity": "3-", "width": "0.25 eV", "dof": 3},
        {"spin_parity": "4-", "width": "0.15 eV", "dof": 2},
    ]
    energies = [2e3, 3e3]
    experiment = unweighted(
        "fission_yield", energies, thickness=1e-6, temperature="300 K", disc=DISC
    )
    keys = {"target": "U-235", "max_l": 0, "levels": [], "fission": fission}
    found = calculated(deck_of({"a": experiment}, values, {"S0": 1e-6}, **keys))["a"]
    expected = 1e-6 * cross_sections(model, ["fission"], energies, values)["fission"]
    np.testing.assert_allclose(found.calculated, expected, rtol=1e-4)
    assert (found.self_shielding > 1).all()


@pytest.mark.parametrize("kind", ["transmission", "self_indication", "capture_yield"])
def test_derivatives_meet_differences_and_all_stays_finite(kind, tmp_path):
    keys = {
        "thickness": {"value": 0.02, "uncertainty": "3%"},
        "temperature": {"value": "300 K", "uncertainty": "30 K"},
        "energy_scale": {"value": 1, "uncertainty": "0.5%"},
    } | {"capture_yield": {"disc": DISC}, "self_indication": {"indicator_thickness": 0.004}}.get(
        kind, {}
    )
    problem = assembly_of(deck_of({"a": unweighted(kind, ENERGIES[:4], **keys)}), tmp_path).problem
    term, prior = problem.terms[0], problem.prior

    def at(values):
        return term.calculated(problem.model(values[problem.model_rows]), values)

    point = prior.draw(4, 1)[:, 3:]
    outputs, jacobian = problem.model.linearise(point[problem.model_rows])
    steps = np.diag(1e-4 * prior.std)[:, term.rows]
    expected = (at(point + steps) - at(point - steps)).T / 2
    found = term.sensitivities(outputs, jacobian, point) * steps.sum(axis=0)[:, None]
    assert sorted(term.rows) == list(range(len(prior.mean)))
    for slopes, differences in zip(found, expected, strict=True):
        assert differences.any()
        np.testing.assert_allclose(slopes, differences, atol=1e-5 * np.abs(differences).max())
    far = at(prior.values(np.random.default_rng(0).choice([-7.0, 0, 7], (len(point), 200))))
    assert ((far > 0) & (far < 1)).all()


def test_an_uncertain_thickness_and_temperature_move_the_factor(tmp_path):
    keys = {
        "thickness": {"value": 0.05, "uncertainty": "5%"},
        "temperature": {"value": "300 K", "uncertainty": "30 K"},
    }
    deck = deck_of({"a": unweighted("transmission", ENERGIES, **keys)})
    problem = assembly_of(deck, tmp_path).problem
    values = problem.prior.mean[:, None].copy()
    values[[problem.names.index(f"a.{key}") for key in keys], 0] = 0.053, 270
    found = problem.terms[0].calculated(problem.model(values[problem.model_rows]), values)[:, 0]
    np.testing.assert_allclose(np.log(found / dilute(0.053)), shielding(0.053, 270)[0], rtol=2e-3)


def test_a_given_factor_stands_although_the_data_have_a_temperature():
    columns = {"temperature_K": 300}
    for given, factor in (("corrected", 1), (1.02, 1.02)):
        keys = {"thickness": 0.05, "self_shielding": given}
        deck = deck_of({"a": unweighted("transmission", ENERGIES, columns, **keys)})
        for name in ("D0", "Gg0"):
            del deck["parameters"][name]
        found = calculated(deck)["a"]
        np.testing.assert_allclose(found.calculated, factor * dilute(0.05), rtol=1e-5)
        assert found.self_shielding is None if factor == 1 else (found.self_shielding == 1.02).all()


def refusal(deck):
    with pytest.raises(InputError) as caught:
        calculated(deck)
    return str(caught.value)


@pytest.mark.parametrize(
    ("kind", "keys", "message"),
    [
        ("transmission", {"self_shielding": 1.1}, "serves only to compute"),
        ("transmission", {"thickness": 50}, "50 atoms/b is past the limit"),
        ("transmission", {"temperature": "0 K"}, "above zero"),
        ("transmission", {"temperature": "20 C"}, "not a unit"),
        ("transmission", {"columns": {"temperature_K": [300, 77]}}, "several temperatures"),
        ("self_indication", {"self_shielding": "corrected"}, "always `computed`"),
        ("self_indication", {"columns": {"self_shielding": 1.1}}, "self_shielding"),
        ("self_indication", {"reaction": "fission"}, "needs channels"),
        ("capture_yield", {"disc": DISC | {"depth": 0.5}}, "needs its unit"),
        ("capture_yield", {"disc": DISC | {"beam_radius": "5 cm"}}, "wider than the disc"),
    ],
)
def test_refusals(kind, keys, message):
    usual = {"thickness": 0.01, "temperature": "300 K"} | (THIN if "self" in kind else {})
    experiment = unweighted(kind, [1e4, 2e4], **usual | keys)
    assert message in refusal(deck_of({"a": experiment}))


@pytest.mark.parametrize("kind", ["transmission", "self_indication", "capture_yield"])
def test_the_lines_that_refusals_offer_work(kind):
    experiment = unweighted(kind, [1e4], thickness=0.01)
    for _ in range(1 if kind == "transmission" else 2):
        line = re.search("as in `(.*?)`", refusal(deck_of({"a": experiment})))[1]
        experiment |= yaml.safe_load(line)
    assert calculated(deck_of({"a": experiment}))["a"].self_shielding != 1


def test_a_model_without_resonances_is_refused():
    data = table(energy_eV=[5e4], value=0.5, uncertainty=0.1)
    experiment = {
        "observable": "transmission",
        "data": data,
        "thickness": 0.1,
        "temperature": "300 K",
    }
    model = {"type": "linear", "target": "U-238", "table": str(DECKS / "own-linear.csv")}
    model |= {"sensitivities": "relative", "reference": {"S0": 1e-4, "S1": 2e-4}}
    deck = deck_of({}) | {"model": model}
    assert "only a model of type urr" in refusal(deck | {"experiments": {"a": experiment}})
