"""The resolved model on tapes of each formalism, against NJOY and finite differences."""

import numpy as np
import pytest
from njoy_runs import _run, needs_njoy, process, sections, table
from resolved_cases import study_of_deck
from resolved_tapes import HIGH, LEVELS, MT, curve, deck_on, resolved_range, write_tape

from bmcfit.errors import InputError
from bmcfit.formats.endf.matrix_text import precise_field
from bmcfit.formats.endf.records import number
from bmcfit.models.base import Reaction

FREE = {"elastic_background": {"value": 0, "uncertainty": 1}}
each_formalism = pytest.mark.parametrize(
    ("lrf", "third"), [(1, 18), (2, 18), (3, 18), (7, 18), (7, 51)]
)


def model_on(tape):
    deck = deck_on(tape, parameters=FREE, predict={"energies": [15]})
    return study_of_deck(deck).design.model.model


def at_nodes(model, reaction, energies):
    stage = model.stage({Reaction(model.nuclides[0], reaction): energies}, {}, {})
    return stage(np.empty((0, 1)))[:, 0]


@needs_njoy
@each_formalism
def test_reconr_and_broadr_agree_with_each_formalism(tmp_path, lrf, third):
    tape = write_tape(tmp_path / "tape20", lrf, third=third)
    cards = "reconr\n20 21/\n'test'/\n9237 0/\n0.001 0 0.001 1e-15/\n0/\n"
    _run(f"{cards}broadr\n20 21 22/\n9237 1/\n0.001 {HIGH} 0.001 1e-15/\n293.6/\n0/\n", tmp_path)
    cold, warm = (sections((tmp_path / name).read_text()) for name in ("tape21", "tape22"))
    model = model_on(tape)
    for reaction, mt in ((name, mt) for name, mt in MT.items() if (3, mt) in cold):
        energies, expected = table(cold[3, mt])
        # RECONR follows a log-log background to its tolerance, and rounds to seven digits.
        inside = energies < HIGH * 0.999
        found = at_nodes(model, reaction, energies[inside])
        np.testing.assert_allclose(found, expected[inside], rtol=3e-5)
        # BROADR takes cross sections as 1/v below its first energy.
        energies, expected = (each[::7] for each in table(warm[3, mt]))
        inside = (energies > 1e-3) & (energies < HIGH * 0.95)
        found = curve(deck_on(tape)["model"], reaction, energies[inside], 293.6)
        np.testing.assert_allclose(found, expected[inside], rtol=1e-3)


@needs_njoy
@pytest.mark.parametrize(
    "name", ["n-018_Ar_37-tendl2023", "n-050_Sn_119-ENDF8.0", "n-095_Am_242m1-ENDF8.0"]
)
def test_reconr_agrees_on_whole_evaluations(reference_data, tmp_path, name):
    tape = reference_data / "data" / "whole-tapes" / f"{name}.endf"
    model, pointwise = model_on(tape), process(tape, tmp_path / "njoy").pointwise
    for reaction in ("total", "elastic", "capture"):
        energies, expected = pointwise[MT[reaction]]
        inside = energies < model.span(model.nuclides[0])[1] * 0.999
        found = at_nodes(model, reaction, energies[inside])
        np.testing.assert_allclose(found, expected[inside], rtol=1e-3)
        assert np.median(abs(found / expected[inside] - 1)) < 1e-6


@each_formalism
def test_derivatives_are_those_of_finite_differences(tmp_path, lrf, third):
    def heavier(files):
        """At energies a thousand times higher, where shifts and phases of l > 0 count."""
        own = resolved_range(files)
        own["EH"] *= 3000
        own["Q"] = [3000 * each for each in own.get("Q", ())]
        for listed in own.get("l_group") or own["j_group"]:
            for key in {"ER", "GN", "GG", "GF", "GFA", "GFB", "GAM"} & listed.keys():
                listed[key] = (np.array(listed[key]) * (3000 if key == "ER" else 1e5)).tolist()

    model = model_on(write_tape(tmp_path / "tape", lrf, heavier, third=third))
    own = model.resolved["U-238"]
    named = {name: each for label in own.levels for name, each in own.parameters(label).items()}
    free = {name: value for name, value in named.items() if value}
    free |= {"channel_radius": 8.1, "scattering_radius": 9.2, "scattering_radius2": 7.7}
    energies = np.sort(3000 * np.outer([abs(each[2]) for each in LEVELS], [0.9, 0.999, 1.01]), None)
    reactions = ["total", *model.partials("U-238", ())]
    stage = model.stage({Reaction("U-238", each): energies for each in reactions}, {}, free)
    values = np.array([*free.values()])[:, None]
    steps = 1e-6 * np.diag(abs(values[:, 0]))
    differences = (stage(values + steps) - stage(values - steps)).T / 2e-6
    sigma, slopes = stage.linearise(values)
    assert (abs(differences).max(axis=1) > 1e-6).all()
    error = abs(slopes[..., 0] * abs(values) - differences)
    assert (error <= 1e-6 * abs(differences) + 1e-7 * abs(sigma.T)).all()


def changed(key, value, group=None):
    def edit(files):
        own = resolved_range(files)
        own = own if group is None else (own.get("l_group") or own["j_group"])[group]
        own.update(zip(key.split(), value if " " in key else [value], strict=True))

    return edit


@pytest.mark.parametrize(
    ("lrf", "edit", "cause"),
    [
        (2, changed("LRX QX", [1, -50.0], 0), "a competitive width that opens within it"),
        (2, changed("GN", [-0.002], 2), "a level at 200 eV with a negative width"),
        (3, changed("AJ", [5.5], 2), "a level at 200 eV with a J that l = 2 cannot form"),
        (3, changed("NAPS", 2), "NAPS=2"),
        (3, lambda files: files[2][151]["isotope"][0].update(ABN=0.99), "ABN = 0.99"),
        (7, changed("IFG", 1), "IFG=1"),
        (7, changed("KRM", 4), "KRM=4"),
        (7, changed("SHF", [0, 1, 0]), "SHF=1"),
        (7, changed("PNT", [-1, -1, -1]), "PNT=-1, MT=2"),
        (7, changed("MT", [102, 2, 600]), "MT=600"),
        (7, changed("PPI", [1, 2, 3, 9], 0), "PPI"),
    ],
)
def test_what_is_not_computed_is_refused_by_name(tmp_path, lrf, edit, cause):
    with pytest.raises(InputError, match=rf"tape:\d+: .*{cause}"):
        model_on(write_tape(tmp_path / "tape", lrf, edit))


def test_a_closed_competitive_width_and_the_sign_of_a_capture_amplitude_change_nothing(tmp_path):
    def negative(files):
        widths = resolved_range(files)["j_group"][0]["GAM"]
        widths[0] = [-each for each in widths[0]]

    energies = np.geomspace(1, 299, 200)
    for lrf, edit in ((2, changed("LRX QX GT", [1, -44916.0, [0.5]], 2)), (7, negative)):
        tapes = write_tape(tmp_path / "a", lrf), write_tape(tmp_path / "b", lrf, edit)
        plain, edited = (at_nodes(model_on(tape), "capture", energies) for tape in tapes)
        assert np.array_equal(plain, edited)


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (1.259971234, " 1.25997123"),
        (-123456.78912, "-123456.789"),
        (9.9999999999, " 1.000000+1"),
        (99999999.96, " 1.000000+8"),
        (6.67, " 6.670000+0"),
        (4.9650691e-4, " 4.965069-4"),
        (1.234567e-12, " 1.23457-12"),
    ],
)
def test_a_field_keeps_up_to_nine_digits(value, text):
    assert precise_field(value) == text
    assert number(text) == pytest.approx(value, rel=5e-6)
