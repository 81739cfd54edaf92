import json
import tracemalloc
from collections import Counter
from typing import NamedTuple

import numpy as np
import pytest
from reference_cases import physics_reference
from scipy.integrate import quad_vec
from scipy.special import exp1, spherical_jn, spherical_yn
from urr_decks import (
    FISSILE,
    FISSILE_VALUES,
    assert_exact_derivatives,
    cross_sections,
    stage_of,
    urr,
)

from bmcfit.models.base import Reaction
from bmcfit.models.nuclides import SpinParity
from bmcfit.models.urr.channels import Scheme
from bmcfit.models.urr.fluctuations import Integral
from bmcfit.models.urr.model import OMITTED_STRENGTH

PARTIALS = ["elastic", "capture", "inelastic", "fission"]
URANIUM = "target: U-238\nmax_l: 2\nlevels: [[44.916 keV, 2+], [148.38 keV, 4+]]"
URANIUM_VALUES = {"S0": 1e-4, "S1": 1.6e-4, "S2": 1e-4, "Rinf0": -0.12, "D0": 20.3, "Gg0": 0.0236}


class Case(NamedTuple):
    """A nucleus in plain numbers. Levels start with the ground state."""

    awr: float
    mass_number: int
    max_l: int
    levels: list
    fission: dict
    values: dict

    def model(self):
        states = [f"[{energy}, {SpinParity(*state)}]" for energy, *state in self.levels[1:]]
        channels = [
            json.dumps({"spin_parity": str(SpinParity(*state)), **channel})
            for state, channel in self.fission.items()
        ]
        ground = SpinParity(*self.levels[0][1:])
        return urr(
            f"target: {{awr: {self.awr}, mass_number: {self.mass_number}, spin_parity: {ground}}}\n"
            f"max_l: {self.max_l}\nlevels: [{', '.join(states)}]\nfission: [{', '.join(channels)}]"
        )

    def wave(self, wave, energy):
        """k in 1/(1e-12 cm), and the collision function."""
        k = 2.196807690e-3 * self.awr / (self.awr + 1) * np.sqrt(energy)
        rho = k * self.values["radius"] / 10
        outgoing = rho * (1j * spherical_jn(wave, rho) - spherical_yn(wave, rho))
        pole = 0.5 * np.pi * self.values[f"S{wave}"] * np.sqrt(energy) / rho
        z = 1j * (self.values[f"Rinf{wave}"] + 1j * pole) * rho / abs(outgoing) ** 2
        return k, outgoing.conj() / outgoing * (1 + z) / (1 - z), -4 * z.real / abs(1 - z) ** 2

    def spacing(self, spin, ecm):
        def density(spin, ecm):
            a = self.values["level_density"]
            u = (self.values["binding_energy"] - self.values["pairing_energy"] + ecm) / 1e6
            v = 0.1459 * np.sqrt(a * u) * (self.mass_number + 1) ** (2 / 3)
            share = np.exp(-(spin**2) / (2 * v)) - np.exp(-((spin + 1) ** 2) / (2 * v))
            return np.exp(2 * np.sqrt(a * u)) / (np.sqrt(v) * u**1.25) * share

        spins = {abs(self.levels[0][1] - 0.5), self.levels[0][1] + 0.5}
        return self.values["D0"] * sum(density(each, 0) for each in spins) / density(spin, ecm)

    def neutrons(self, spin, parity, energy):
        """Level and T of each open channel."""
        for number, (excitation, level_spin, level_parity) in enumerate(self.levels):
            left = energy - excitation * (self.awr + 1) / self.awr
            for wave in range(self.max_l + 1):
                for s in {abs(level_spin - 0.5), level_spin + 0.5}:
                    couples = abs(wave - s) <= spin <= wave + s
                    if left > 0 and couples and level_parity * (-1) ** wave == parity:
                        yield number, self.wave(wave, left)[2]

    def compound(self, spin, parity, energy):
        """Σ T_a T_c W_ac/T by reaction, channel by channel and by adaptive quadrature."""
        channels = list(self.neutrons(spin, parity, energy))
        if not channels or channels[0][0] != 0:
            return {}
        ecm, values = energy * self.awr / (self.awr + 1), self.values
        rise = 1 + ecm / (values["binding_energy"] - values["pairing_energy"])
        width = values["Gg0" if parity == self.levels[0][2] else "Gg1"]
        if parity == self.levels[0][2] and abs(spin - self.levels[0][1]) != 0.5:
            width = values.get("Gg2", width)
        capture = 2 * np.pi * width * rise ** values["gamma_exponent"] / self.spacing(spin, ecm)
        if fission := self.fission.get((spin, parity)):
            exponent = 2 * np.pi * (fission["barrier"] - np.array([0, ecm])) / fission["curvature"]
            width = fission["width"] * np.divide(*(1 + np.exp(exponent)))
            channels.append((-1, 2 * np.pi * width / self.spacing(spin, 0)))
        level, t = map(np.array, zip(*channels, strict=True))
        total = capture + t.sum()
        dof = 1.78 + (t**1.212 - 0.78) * np.exp(-0.228 * total)
        dof[level == -1] = fission["dof"] if fission else 0

        def integrand(log_time):
            f = 1 + 2 * np.exp(log_time) * t / (dof * total)
            common = np.exp(log_time - np.exp(log_time) * capture / total) * np.prod(
                f ** (-dof / 2)
            )
            return common * np.outer(1 / f[level == 0], np.append(1 / f, 1))

        w = quad_vec(integrand, -30, np.log(50 * total / capture), epsrel=1e-10)[0]
        w[np.diag_indices(len(w))] *= 1 + 2 / dof[level == 0]
        by_exit = t[level == 0] @ w * np.append(t, capture) / total
        sums = Counter(capture=by_exit[-1])
        for number, share in zip(level, by_exit, strict=False):
            sums[{0: "elastic", -1: "fission"}.get(number, f"inelastic_{number}")] += share
            sums["inelastic"] += share * (number > 0)
        return sums

    def cross_sections(self, energy):
        sigma, area = Counter(), np.pi / self.wave(0, energy)[0] ** 2
        for wave in range(self.max_l + 1):
            sigma["elastic"] += area * (2 * wave + 1) * abs(1 - self.wave(wave, energy)[1]) ** 2
        for spin in np.arange((self.levels[0][1] + 0.5) % 1, 12):
            weight = area * (2 * spin + 1) / (4 * self.levels[0][1] + 2)
            for parity in (1, -1):
                for reaction, share in self.compound(spin, parity, energy).items():
                    sigma[reaction] += weight * share
        return sigma


def random_case(seed):
    rng = np.random.default_rng(seed)
    mass_number = int(rng.integers(50, 250))
    excitations = [0.0, *np.sort(10 ** rng.uniform(3, 5.5, rng.integers(1, 5))).tolist()]
    levels = [
        (energy, int(rng.integers(5)) + mass_number % 2 / 2, int(rng.choice([-1, 1])))
        for energy in excitations
    ]
    channel = {"width": 10 ** rng.uniform(-3, 1), "dof": 10 ** rng.uniform(-1, 0.7)}
    channel |= {"barrier": rng.uniform(-3e5, 3e5), "curvature": rng.uniform(3e5, 1e6)}
    values = {f"S{wave}": 10 ** rng.uniform(-5, -3) for wave in range(4)}
    values |= {f"Rinf{wave}": rng.uniform(-0.4, 0.4) for wave in range(4)}
    values |= {"D0": 10 ** rng.uniform(-0.3, 4), "radius": rng.uniform(5, 10)}
    values |= {"Gg0": rng.uniform(0.02, 0.3), "Gg1": rng.uniform(0.02, 0.3)}
    values |= {"binding_energy": 6e6, "pairing_energy": 1e6, "level_density": mass_number / 8}
    values["gamma_exponent"] = rng.uniform(0, 3)
    if seed > 5:
        values["Gg2"] = rng.uniform(0.02, 0.3)
    fission = {(levels[0][1] + 0.5, levels[0][2]): channel}
    return Case(mass_number / 1.00866, mass_number, seed % 4, levels, fission, values)


@pytest.mark.parametrize("seed", [3, 7, 11, 15])
def test_the_wave_after_the_last_gives_states_three_elastic_channels(seed):
    case, energies = random_case(seed)._replace(fission={}), [700.0, 4e5]
    model = case.model()
    longer = model.with_next_term(set(model.nuclei)).model
    found = cross_sections(longer, ["capture"], energies, case.values)["capture"]
    case = case._replace(max_l=4, values=case.values | {"S4": OMITTED_STRENGTH, "Rinf4": 0.0})
    expected = [case.cross_sections(energy)["capture"] for energy in energies]
    np.testing.assert_allclose(found, expected, rtol=2e-7)


@pytest.mark.parametrize("seed", range(8))
def test_partials_agree_with_adaptive_quadrature_and_so_add_up_to_the_total(seed):
    case = random_case(seed)
    reactions = [*PARTIALS, "inelastic_1", f"inelastic_{len(case.levels) - 1}", "total"]
    reactions, energies = list(dict.fromkeys(reactions)), [700.0, 4e5]
    found = cross_sections(case.model(), reactions, energies, case.values)
    for index, energy in enumerate(energies):
        expected = case.cross_sections(energy)
        expected["total"] = sum(expected[reaction] for reaction in PARTIALS)
        for reaction in reactions:
            assert found[reaction][index] == pytest.approx(expected[reaction], rel=2e-7, abs=0)


@pytest.mark.parametrize("seed", range(100, 140))
def test_partials_are_not_negative_and_add_up(seed):
    case = random_case(seed)
    levels = [f"inelastic_{number}" for number in range(1, len(case.levels))]
    energies = np.geomspace(1, 1e6, 25)
    sigma = cross_sections(case.model(), ["total", *PARTIALS, *levels], energies, case.values)
    assert all((each >= 0).all() for each in sigma.values())
    np.testing.assert_allclose(sum(sigma[name] for name in PARTIALS), sigma["total"], rtol=1e-10)
    np.testing.assert_allclose(sum(sigma[name] for name in levels), sigma["inelastic"], rtol=1e-10)


@pytest.mark.parametrize("name", ["U-238", "Au-197", "fissile"])
def test_reference_cross_sections(name):
    reference = physics_reference("hauser-feshbach", name)
    given = reference["parameters"]
    values = {f"{key}{wave}": v for key in ("S", "Rinf") for wave, v in enumerate(given[key])}
    values |= dict(zip(("Gg0", "Gg1"), given["gamma_width"], strict=True))
    values |= {key: given[key] for key in ("D0", "binding_energy", "gamma_exponent")}
    values |= {"pairing_energy": given["pairing"], "level_density": given["level_density_a"]}
    values["radius"] = 10 * given["channel_radius"]
    levels = [(0, given["spin"], given["parity"])]
    levels += [(level["energy"], level["spin"], level["parity"]) for level in given["levels"]]
    fission = {(each.pop("J"), each.pop("parity")): each for each in given["fission"]}
    case = Case(given["awr"], given["mass_number"], len(given["S"]) - 1, levels, fission, values)
    found = cross_sections(case.model(), ["total", *PARTIALS], reference["energy"], values)
    for reaction, sigma in found.items():
        np.testing.assert_allclose(sigma, reference[reaction], rtol=1e-6)


@pytest.mark.parametrize("ratio", [1e-2, 1, 100, 600])
def test_one_channel_with_two_degrees_of_freedom_has_a_closed_form(ratio):
    nucleus = urr("target: U-238\nmax_l: 0\nlevels: []").nuclei["U-238"]
    layout = Scheme(nucleus).lay_out(["capture"], np.array([1e3]))
    found = Integral(layout, np.array([[ratio]]), np.ones((1, 1)), np.full((1, 1), 2.0)).value
    # ∫ exp(−rτ)/(1 + τ)² dτ = 1 − r exp(r) E1(r)
    assert found[0, 0] == pytest.approx(ratio * (1 - ratio * np.exp(ratio) * exp1(ratio)), rel=1e-7)


@pytest.mark.parametrize("reaction", [*PARTIALS, "inelastic_2"])
def test_derivatives_by_every_quantity(reaction):
    energies = [1e4, 3e4, 8e4, 6e5]
    stage, point = stage_of(urr(FISSILE), [reaction], energies, FISSILE_VALUES, FISSILE_VALUES)
    assert_exact_derivatives(stage, point)


@pytest.mark.parametrize("name", FISSILE_VALUES)
def test_each_quantity_can_be_the_only_free_one(name):
    arguments = urr(FISSILE), PARTIALS, [3e4, 3e5], FISSILE_VALUES
    stage, _ = stage_of(*arguments, [name])
    whole, everything = stage_of(*arguments, FISSILE_VALUES)
    row = list(FISSILE_VALUES).index(name)
    everything = everything.repeat(3, axis=1)
    everything[row] *= [0.9, 1, 1.1]
    found, expected = stage.linearise(everything[[row]]), whole.linearise(everything)
    np.testing.assert_allclose(found[0], expected[0], rtol=1e-10)
    np.testing.assert_allclose(found[1][0], expected[1][row], rtol=1e-8)


def test_derivatives_with_a_scattering_radius_and_one_radiation_width():
    values = URANIUM_VALUES | {"scattering_radius": 9.4, "radius": 8.0}
    del values["Rinf0"]
    stage = stage_of(urr(URANIUM), PARTIALS[:3], [1e4, 2e5], values, values)
    assert_exact_derivatives(*stage)


def test_the_default_level_density_reproduces_the_spacing():
    values = URANIUM_VALUES | {"binding_energy": 4.806e6, "pairing_energy": 0.69e6}
    defaults = urr(URANIUM).defaults([Reaction("U-238", "capture")], values)
    shown = dict(default.split(" = ") for default in defaults)
    assert set(shown) == {"Rinf1", "Rinf2", "radius", "gamma_exponent", "level_density", "Gg1"}
    a, u = float(shown["level_density"].split()[0]), 4.806 - 0.69
    v = 0.1459 * np.sqrt(a * u) * 239 ** (2 / 3)
    per_mev = 0.5 * np.exp(2 * np.sqrt(a * u)) / (12 * np.sqrt(2 * v) * a**0.25 * u**1.25)
    spacing = 1e6 / per_mev / (np.exp(-0.125 / v) - np.exp(-1.125 / v))
    assert spacing == pytest.approx(20.3, rel=1e-5)


def test_inelastic_scattering_opens_at_its_threshold_as_a_square_root():
    model = urr(URANIUM)
    threshold = model.thresholds(Reaction("U-238", "inelastic"))[0]
    assert threshold == pytest.approx(44916 * 237.0058 / 236.0058)
    energies = threshold + np.array([-1, 0, 1e-6, 4e-6])
    sigma = cross_sections(model, ["inelastic"], energies, URANIUM_VALUES)["inelastic"]
    assert sigma[:2].tolist() == [0, 0]
    assert sigma[3] / sigma[2] == pytest.approx(2, rel=1e-3)
    assert not cross_sections(model, ["inelastic"], [1e3], URANIUM_VALUES)["inelastic"].any()


@pytest.mark.parametrize("name", ["S1", "Gg0", "D0", "Gf1", "nu", "radius", "level_density"])
def test_an_impossible_value_spoils_only_its_own_column(name):
    stage, point = stage_of(urr(FISSILE), ["capture"], [1e4, 1e5], FISSILE_VALUES, [name])
    outputs, jacobian = stage.linearise(point * [1, -1e-3, -1, -1e3, np.nan])
    np.testing.assert_allclose(outputs[:, :1], stage(point), rtol=1e-10)
    assert np.isfinite(jacobian[..., 0]).all()
    assert np.isnan(outputs[:, 1:]).all()


def test_memory_does_not_grow_with_the_quadrature_of_a_large_job():
    energies = np.geomspace(1e3, 3e5, 3000)
    stage, point = stage_of(urr(URANIUM), ["capture"], energies, URANIUM_VALUES, ["S0"])
    tracemalloc.start()
    outputs = stage(point.repeat(40, axis=1))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30e6
    few = cross_sections(urr(URANIUM), ["capture"], energies[::299], URANIUM_VALUES)["capture"]
    np.testing.assert_allclose(outputs[::299, -1], few, rtol=1e-10)


def test_each_nuclide_has_its_own_parameters():
    both = urr("nuclides:\n  U-238: {max_l: 0, levels: []}\n  gold: {target: Au-197, max_l: 0}")
    own = {"U-238": URANIUM_VALUES, "gold": {"S0": 2e-4, "Rinf0": -0.18}}
    values = {f"{nuclide}.{name}": v for nuclide in own for name, v in own[nuclide].items()}
    energy = np.array([5e3])
    wanted = {Reaction("gold", "total"): energy, Reaction("U-238", "capture"): energy}
    free = {name: values.pop(name) for name in ("U-238.S0", "gold.S0")}
    outputs, jacobian = both.stage(wanted, values, free).linearise(np.array([[1e-4], [2e-4]]))
    gold = cross_sections(urr("target: Au-197\nmax_l: 0"), ["total"], energy, own["gold"])
    uranium = urr("target: U-238\nmax_l: 0\nlevels: []")
    capture = cross_sections(uranium, ["capture"], energy, URANIUM_VALUES)["capture"]
    np.testing.assert_allclose(outputs, [gold["total"], capture], rtol=1e-10)
    assert (jacobian[..., 0] != 0).tolist() == [[False, True], [True, False]]
