"""Decks that leave out `levels` or `max_l`, or whose levels are not the known ones."""

import numpy as np
import pytest
import yaml
from endf_cases import MT, curves, export
from endf_rules import broken_rules
from example_study import command
from njoy_runs import needs_njoy, process

import bmcfit
from bmcfit.errors import InputError
from bmcfit.models.urr import omitted_keys, reader
from bmcfit.results import storage

SILVER = {"S0": {"value": 0.7e-4, "uncertainty": "10%"}, "S1": 3.8e-4, "S2": 1e-4, "S3": 1e-4}
SILVER |= {"scattering_radius": 6.6, "D0": 14.0, "Gg0": 0.13}
KNOWN = [["88.0337 keV", "7/2+"], ["132.762 keV", "9/2+"], ["311.378 keV", "3/2-"]]
BAND = [["88.03 keV", "3/2-"], ["132.74 keV", "5/2-"]]


def deck(energies=(1e5,), reactions=("capture",), parameters=SILVER, experiments=(), **model):
    return {
        "model": {"type": "urr", "target": "Ag-109"} | model,
        "parameters": parameters,
        "experiments": dict(experiments),
        "predict": {"energies": list(energies), "reactions": list(reactions)},
        "solver": {"method": "gls"},
    }


def predicted(sections, reaction="capture"):
    return bmcfit.run(sections, write=False).cross_sections[reaction].mean


def totals(low, high, value):
    data = {"columns": ["energy_eV", "cross_section_b"], "rows": [[low, value], [high, value]]}
    return {"a": {"observable": "total", "uncertainty": "50%", "data": data, "energy_width": "1%"}}


def run(folder, sections, *options):
    (folder / "deck.yaml").write_text(yaml.safe_dump(sections))
    command("run", folder / "deck.yaml", "--quiet", *options)
    return folder / "deck.h5"


def test_left_out_keys_are_filled_in_and_listed():
    result = bmcfit.run(deck(reactions=["capture", "inelastic"]), write=False)
    assert "max_l = 3" in result.parameters.defaults
    listed = "levels = [[88.0337 keV, 7/2+], [132.762 keV, 9/2+]], from ENSDF"
    assert listed in result.parameters.defaults
    assert result.cross_sections["capture"].mean == predicted(deck(levels=KNOWN, max_l=3))
    # ENDF/B-VIII.0 has 0.001 b.
    assert 0.0005 < result.cross_sections["inelastic"].mean[0] < 0.002


def test_a_deck_of_totals_gets_no_levels():
    result = bmcfit.run(
        deck(reactions=["total"], parameters=dict([*SILVER.items()][:5])), write=False
    )
    assert "levels" not in result.deck


def test_a_level_that_is_named_is_there_even_if_it_is_closed():
    assert predicted(deck(reactions=["inelastic_4"]), "inelastic_4") == 0


def test_without_max_l_a_wave_that_matters_needs_its_strength():
    def without(*names):
        return deck([3e5], parameters={k: v for k, v in SILVER.items() if k not in names})

    with pytest.raises(InputError, match=r"l = 2 wave.*: give S2, or"):
        predicted(without("S2", "S3"))
    with pytest.raises(InputError, match="S1"):
        predicted(without("S1"))
    assert predicted(without("S3")) == pytest.approx(predicted(without()), rel=0.05)


@pytest.mark.parametrize(
    ("levels", "energy", "reaction"),
    [(BAND, 1e5, "capture"), (BAND[:1], 1e5, "inelastic_1"), (KNOWN[:2], 4e5, "capture")],
)
def test_wrong_or_missing_levels_are_refused_with_lines_that_work(levels, energy, reaction):
    def with_keys(**keys):
        return predicted(deck([3e4, energy], [reaction], **keys), reaction)

    with pytest.raises(InputError, match="the known levels") as refusal:
        with_keys(levels=levels)
    known, own = (yaml.safe_load(line) for line in str(refusal.value).splitlines()[1::2])
    assert (with_keys(**known) == with_keys()).all()
    assert abs(with_keys(levels=levels, **own)[-1] / with_keys()[-1] - 1) > 0.02


def test_a_level_matters_only_by_what_it_does():
    """Ag-109's first two levels have spins too high for neutrons of 100 keV."""
    assert predicted(deck(levels=[])) == pytest.approx(predicted(deck()), rel=0.02)
    with pytest.raises(InputError, match=r"with \[132.762 keV, 9/2\+\].*inelastic at"):
        predicted(deck([3e5], ["inelastic"], levels=KNOWN[:1]), "inelastic")


def test_one_level_is_compared_with_itself_where_the_numbering_differs():
    right = predicted(deck([3.5e5], ["inelastic_3"]), "inelastic_3")
    with pytest.raises(InputError, match=f"inelastic_1 at 350 keV from .* to {right[0]:.3g} b"):
        predicted(deck([3.5e5], ["inelastic_1"], levels=KNOWN[2:]), "inelastic_1")


def test_rounded_energies_and_other_spins_for_unsure_levels_pass():
    levels = [[88e3, "7/2+"], [133e3, "(9/2)+"], [305e3, "3/2-"], [415e3, "5/2-"], [420e3, "1/2+"]]
    assert predicted(deck([3.2e5, 6e5], levels=levels)).all()


def test_each_nuclide_has_its_own_keys():
    sections = deck(reactions=["Ag-109.capture", "Ag-107.capture"])
    sections["model"] = {"type": "urr", "nuclides": {"Ag-107": None, "Ag-109": {"levels": BAND}}}
    sections["parameters"] = {f"Ag-{a}.{k}": v for a in (107, 109) for k, v in SILVER.items()}
    with pytest.raises(InputError, match="in the model of Ag-109"):
        bmcfit.run(sections, write=False)
    sections["model"]["nuclides"]["Ag-109"]["accept_levels"] = True
    assert "Ag-107.levels = [[93.125 keV" in str(bmcfit.run(sections, write=False).parameters)


def test_a_continuum_that_decides_the_answer_is_refused():
    values = SILVER | {"D0": 0.25, "Gg0": 0.16}
    with pytest.raises(InputError, match=r"doubt in the levels of unknown spin"):
        predicted(deck([6e5], parameters=values, target="Eu-152", accept_levels=True))
    with pytest.raises(InputError, match=r"inelastic_6 of Ag-109 needs the spin and parity"):
        predicted(deck([7.5e5], ["inelastic_6"]))


def test_a_result_keeps_its_levels_whatever_the_table_becomes(tmp_path, monkeypatch):
    path = run(tmp_path, deck(experiments=totals(1e4, 3.4e5, 7.0)))
    command("run", path, "--quiet", "-o", tmp_path / "again.h5")
    assert (tmp_path / "again.h5").read_bytes() == path.read_bytes()
    command("run", path, "-o", tmp_path / "wider.h5", "--set", "predict.energies=[600 keV]")
    export(path, tmp_path / "first")
    for module in (reader, omitted_keys):
        monkeypatch.setattr(module, "tabulated_levels", lambda target: ())
    command("run", path, "--quiet", "-o", tmp_path / "later.h5")
    first, later = (bmcfit.load(each).cross_sections for each in (path, tmp_path / "later.h5"))
    assert later["capture"].mean == pytest.approx(first["capture"].mean, rel=1e-9)
    export(path, tmp_path / "later")
    np.testing.assert_allclose(curves(tmp_path / "later")[53], curves(tmp_path / "first")[53])


def test_an_export_needs_the_levels_of_its_whole_range(tmp_path):
    path = run(tmp_path, deck([3e4], experiments=totals(1e4, 4e5, 7.0), levels=[]))
    assert "the known levels" in export(path, tmp_path / "tape", status=2).stderr
    export(path, tmp_path / "tape", "--energy-range", "10keV", "80keV")


def test_a_result_from_before_the_check_is_still_reported_and_exported(tmp_path):
    sections = deck(experiments=totals(1e4, 2e5, 7.0), levels=BAND, accept_levels=True)
    result = bmcfit.load(path := run(tmp_path, sections))
    texts = (
        text.replace("  accept_levels: true\n", "") for text in (result.deck, result.written_deck)
    )
    path.unlink()
    storage.save(storage.encode(result._replace(deck=next(texts), written_deck=next(texts))), path)
    assert "accept_levels" not in bmcfit.load(path).deck
    command("report", path, "-o", tmp_path / "page.html")
    assert "only stored values" not in (tmp_path / "page.html").read_text()
    assert "has levels of its own" in export(path, tmp_path / "tape").output
    assert "the known levels" in command("run", path, "-o", tmp_path / "x.h5", status=2).stderr


@needs_njoy
def test_a_continuum_goes_through_the_scatter_an_export_and_njoy(tmp_path):
    levels = [["88 keV", "7/2+"], ["133 keV", "9/2+"], ["190 keV", "unknown", 0.2]]
    keys = {"levels": levels, "accept_levels": True, "resonance_scatter": True}
    energies = [1.5e5, 2.3e5]
    path = run(tmp_path, deck(energies, ["capture"], SILVER, totals(1e4, 2.4e5, 7), **keys))
    export(path, tmp_path / "tape")
    assert not broken_rules(tmp_path / "tape")
    assert np.interp(2.3e5, *curves(tmp_path / "tape")[53]) > 0.005
    found = process(tmp_path / "tape", tmp_path / "njoy")
    for name, section in bmcfit.load(path).cross_sections.items():
        np.testing.assert_allclose(found.at(MT[name], np.array(energies)), section.mean, rtol=1e-3)
