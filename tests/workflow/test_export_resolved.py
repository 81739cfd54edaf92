"""`export` of resolved resonances: what NJOY makes of the tapes, and what a template keeps."""

import numpy as np
import pytest
from endf_cases import PARSER, export
from endf_rules import broken_rules
from njoy_runs import needs_njoy, process, sections
from resolved_tapes import (
    AWR,
    GROUPS,
    HIGH,
    LEVELS,
    MT,
    VARY,
    curve,
    errorr,
    fit,
    general_layout,
    group_stds,
    made_up_covariance,
    resolved_range,
    write_tape,
)

import bmcfit
from bmcfit.errors import InputError
from bmcfit.formats.endf import resonance_covariance_text
from bmcfit.formats.endf.matrices import between_materials
from bmcfit.formats.endf.tape import read_materials
from bmcfit.results.endf.options import EndfOptions
from bmcfit.workflow.export_endf import export_endf

ENERGIES = [2.5, 6.1, 9.0, 12.03, 20.0, 35.0, 49.0]
PREDICT = {"groups": GROUPS, "energies": ENERGIES, "reactions": [*MT]}
SMOOTH = {
    "scattering_radius": {"value": 9.0, "uncertainty": 0.5},
    "elastic_background": {"value": 0.5, "uncertainty": 0.3},
}


def taped(folder, lrf, vary=VARY | {"fission": "10%"}, **options):
    tape = write_tape(folder / "template.endf", lrf, **options)
    return {"type": "resolved", "endf": str(tape), "vary": vary}


def tabled(folder, name="levels", target="U-238", levels=LEVELS, **keys):
    rows = "".join(",".join(map(str, level)) + "\n" for level in levels)
    (folder / f"{name}.csv").write_text(f"l,J,E_eV,Gn_eV,Gg_eV,Gf1_eV,Gf2_eV\n{rows}")
    named = {"name": target, "spin_parity": "1+"} | ({"awr": AWR} if target == "U-238" else {})
    own = {"target": named, "resonances": str(folder / f"{name}.csv"), "scattering_radius": 9.4}
    return own | {"vary": VARY} | keys


def assert_njoy_returns(result, tape, folder, top=2 * HIGH):
    posterior, (processed, own) = bmcfit.load(result), errorr(tape, folder, top=top)
    for reaction, section in posterior.cross_sections.items():
        np.testing.assert_allclose(processed.at(MT[reaction], ENERGIES), section.mean, rtol=2e-3)
    groups = posterior.multigroup
    np.testing.assert_allclose(group_stds(processed, own, groups.reactions), groups.std, rtol=0.03)
    return processed, own


def block_of(tape):
    """The one block of MF32 in the general layout, by an independent parser."""
    (block,) = resolved_range(PARSER.parsefile(tape, include=[32]), 32)["sr_subsec"]
    size = len(block["V"])
    matrix = np.zeros((size, size))
    matrix[np.triu_indices(size)] = np.concatenate(block["V"])
    return block, matrix + np.triu(matrix, 1).T


@needs_njoy
@pytest.mark.parametrize(
    ("lrf", "parameters", "kind"),
    [(1, SMOOTH, "mf33"), (2, {}, "mf32"), (3, SMOOTH, "mf32"), (7, {}, "mf33")],
)
def test_njoy_returns_the_posterior(tmp_path, lrf, parameters, kind):
    result = fit(tmp_path, taped(tmp_path, lrf), parameters=parameters, predict=PREDICT)
    export(result, tape := tmp_path / "new.endf", "--covariance", kind)
    processed, own = assert_njoy_returns(result, tape, tmp_path / "njoy")
    groups, size = bmcfit.load(result).multigroup, len(processed.groups[2])
    rows = np.concatenate([np.arange(size)[own] + size * index for index in range(3)])
    found, parts = processed.covariance([2, 18, 102])[np.ix_(rows, rows)], slice(-len(rows), None)
    scale = np.outer(groups.std[parts], groups.std[parts])
    np.testing.assert_allclose(found / scale, groups.covariance[parts, parts] / scale, atol=0.03)
    assert not {rule for rule in broken_rules(tape) if "MF33" in rule}


@needs_njoy
@pytest.mark.parametrize(("lrf", "third"), [(3, 18), (7, 51)])
def test_errorr_reads_the_compact_layout(tmp_path, monkeypatch, lrf, third):
    """For LRF=7 with fission, it would read memory that it has not set."""
    monkeypatch.setattr(resonance_covariance_text, "LARGEST_BLOCK", 5)
    # The p wave's area may hardly depend on Γγ, and ERRORR's mesh then doubles that derivative.
    model = taped(tmp_path, lrf, VARY | {"l": 0}, third=third)
    predict = PREDICT | {"reactions": ["total", "elastic", "capture"]}
    result = fit(tmp_path, model, parameters=SMOOTH, predict=predict)
    export(result, tape := tmp_path / "new.endf")
    assert resolved_range(PARSER.parsefile(tape, include=[32]), 32)["LCOMP"] == 2
    assert_njoy_returns(result, tape, tmp_path / "njoy")


@needs_njoy
def test_a_table_is_written_without_a_template(tmp_path):
    narrow = (1, 0.5, 44.000000044, 1e-7, 1e-6, 0, 0)
    model = {"type": "resolved", **tabled(tmp_path, levels=[*LEVELS[:-2], narrow], max_l=2)}
    model["vary"] = VARY | {"l": 0}
    model["scattering_radius"] = [9.4, 8.0]
    predict = PREDICT | {"reactions": ["total", "capture"]}
    result = fit(tmp_path, model, nuisance=SMOOTH, predict=predict)
    export(result, tape := tmp_path / "new.endf", "--mat", 9237)
    assert_njoy_returns(result, tape, tmp_path / "njoy", top=50.0)
    assert not broken_rules(tape)


def test_the_written_matrix_is_positive_definite_and_the_energies_keep_nine_digits(tmp_path):
    covariance = np.full((3, 3), 1 - 1e-9) + 1e-9 * np.eye(3)
    names = ["E@6.123", "E@12", "E@21"]
    pairs = [[names[i], names[j], covariance[i, j]] for i, j in ((0, 1), (0, 2), (1, 2))]
    values = [6.12345678, 12.0000123, 21.0000456]
    priors = {
        n: {"value": v, "uncertainty": v * 1.234e-7} for n, v in zip(names, values, strict=True)
    }
    model = taped(tmp_path, 3)
    del model["vary"]
    result = fit(tmp_path, model, parameters=priors, correlations=pairs)
    export(result, tape := tmp_path / "new.endf")
    posterior, (block, matrix) = bmcfit.load(result).posterior, block_of(tape)
    assert (abs(block["ER"] - posterior.mean) < 0.04 * posterior.std).all()
    own = matrix[::3, ::3] / np.outer(posterior.std, posterior.std)
    np.testing.assert_allclose(own, 1, atol=1e-4)
    assert np.linalg.eigvalsh(own)[0] > 0


def test_only_what_was_fitted_leaves_the_templates_covariances(tmp_path):
    edit = general_layout(3, ISR=1, MLS=1, DAP=[0.02])
    vary = {"energy_range": [10, 15], "energy": "5 meV", "neutron": "10%"}
    result = fit(tmp_path, taped(tmp_path, 3, vary, edit=edit, mf33=True))
    said = export(result, tape := tmp_path / "new.endf").output
    (block, matrix), (_, expected) = block_of(tape), made_up_covariance(3)
    posterior = bmcfit.load(result).posterior
    expected[8:10] = expected[:, 8:10] = 0
    expected[8:10, 8:10] = posterior.covariance
    np.testing.assert_allclose(matrix, expected, rtol=2e-5)
    assert [block["ER"][2], block["GN"][2]] == pytest.approx(posterior.mean, rel=1e-6)
    assert resolved_range(PARSER.parsefile(tape, include=[32]), 32)["DAP"] == [0.02]
    assert "the old covariances of 2 fitted parameters" in said
    assert "Kept in MF32: the covariances of 14 parameters" in said
    assert "no uncertainty for what the fit held fixed: Gf2@12." in said

    # MF33 is replaced half way to the levels that were held, and the rest keeps its text.
    assert "Removed from MF33: the covariances of MT1, 2, 102 from 9.06" in said
    (material,) = read_materials(tape.read_bytes(), "new")
    at = np.array([8.9, 9.2, 16.4, 16.6])
    capture = between_materials(material.parsed(33), 102, at, 0, 102, at)
    np.testing.assert_allclose(np.diag(capture), [5e-4, 0, 0, 5e-4])
    old, new = (sections(each.read_text()) for each in (tmp_path / "template.endf", tape))
    assert all(new[place] == old[place] for place in old if place[0] in (3, 4))
    assert sum(a != b for a, b in zip(old[2, 151], new[2, 151], strict=True)) == 1


def test_a_level_that_was_varied_beyond_the_data_is_not_counted_twice(tmp_path):
    result = fit(tmp_path, taped(tmp_path, 3, VARY | {"energy_range": [2, 100]}, mf33=True))
    assert "MT1, 2, 102 from 2 to 120 eV" in export(result, tmp_path / "new.endf").output
    said = export(result, tmp_path / "new.endf", "--energy-range", "1eV", "70eV").output
    assert "MT1, 2, 102 from 1 to 70 eV" in said


def test_a_fitted_radius_takes_the_place_of_the_templates_uncertainty(tmp_path):
    model = taped(tmp_path, 2, edit=general_layout(2, ISR=1, DAP=0.02))
    result = fit(tmp_path, model, parameters=SMOOTH)
    said = export(result, tape := tmp_path / "new.endf").output
    files, posterior = PARSER.parsefile(tape, include=[2, 32]), bmcfit.load(result).posterior
    assert resolved_range(files, 32)["ISR"] == 0
    assert resolved_range(files)["AP"] * 10 == pytest.approx(posterior.mean[0], rel=1e-7)
    assert "MF33 holds the rest" in said
    for listed in resolved_range(files)["l_group"]:
        assert listed["GT"] == pytest.approx(
            np.sum([listed[k] for k in ("GN", "GG", "GF")], axis=0)
        )


@needs_njoy
def test_random_files_are_draws_with_no_covariance_of_the_fit(tmp_path):
    vary = {"energy_range": [10, 15], "neutron": "10%", "energy": "5 meV"}
    model = taped(tmp_path, 3, vary, edit=general_layout(3))
    background = {"elastic_background": SMOOTH["elastic_background"]}
    result = fit(tmp_path, model, parameters=background, solver={"accept_misfit": True})
    export(result, folder := tmp_path / "random", "--random", 64)
    tapes, posterior = sorted(folder.iterdir()), bmcfit.load(result).posterior
    drawn = []
    for tape in tapes:
        files = PARSER.parsefile(tape, include=[2, 3])
        listed, elastic = resolved_range(files)["l_group"][0], files[3][2]["xstable"]["xs"]
        drawn.append([elastic[0] - 0.3, listed["ER"][2], listed["GN"][2]])
    assert (abs(np.mean(drawn, axis=0) - posterior.mean) < 4 * posterior.std / 64**0.5).all()
    np.testing.assert_allclose(np.std(drawn, axis=0), posterior.std, rtol=4 / 128**0.5)
    block, matrix = block_of(tapes[-1])
    assert block["ER"][2] == drawn[-1][1]
    assert not matrix[8:10].any()
    assert matrix[10, 10] > 0
    assert process(tapes[-1], tmp_path / "njoy").at(102, [12.0]) > 100


def test_a_posterior_too_wide_for_the_first_order_is_named(tmp_path):
    vary = {"energy_range": [80, 100], "energy": "0.5 eV"}
    predict = {"groups": [50, 90, 140], "reactions": ["capture"]}
    result = fit(
        tmp_path, taped(tmp_path, 3, vary), predict=predict, solver={"accept_misfit": True}
    )
    assert "too wide for that" in export(result, tmp_path / "new.endf").output


def test_correlated_nuclides_need_mf33(tmp_path):
    shifted = [(*level[:2], level[2] + 0.15, *level[3:]) for level in LEVELS]
    nuclides = {"U-238": tabled(tmp_path), "U-236": tabled(tmp_path, "other", "U-236", shifted)}
    sample = {"sample": {"U-238": 0.5, "U-236": 0.5}}
    predict = {"groups": GROUPS, "reactions": ["U-238.capture", "U-236.capture"]}
    result = fit(tmp_path, {"type": "resolved", "nuclides": nuclides}, each=sample, predict=predict)
    folder = tmp_path / "both"
    options = ("--nuclide", "all", "--mat", "U-238=9237", "--mat", "U-236=9231")
    assert (
        "no place for the covariances between" in export(result, folder, *options, status=2).output
    )
    said = export(result, tmp_path / "one.endf", "--nuclide", "U-236", *options[2:]).output
    assert "Warning: MF32 has no place for the covariances with U-238" in said
    export(result, folder, *options, "--covariance", "mf33")
    first, second = (
        read_materials((folder / f"{name}.endf").read_bytes(), name)[0].parsed(33)
        for name in nuclides
    )
    edges = np.union1d(np.geomspace(2, 50, 9998), GROUPS)
    at, weights = np.sqrt(edges[1:] * edges[:-1]), []
    shares = (np.digitize(at, GROUPS) == np.arange(1, 5)[:, None]) * np.diff(np.log(edges))
    for name in nuclides:
        model = {"type": "resolved", "endf": str(folder / f"{name}.endf")}
        fine = shares * curve(model, "capture", at) / shares.sum(axis=1, keepdims=True)
        weights.append(fine.reshape(4, -1, 10).sum(axis=2))
    at = at[5::10]
    crossed, groups = (
        between_materials(first, 102, at, 9231, 102, at),
        bmcfit.load(result).multigroup,
    )
    scale = np.outer(groups.std[:4], groups.std[4:])
    found, expected = weights[0] @ crossed @ weights[1].T / scale, groups.covariance[:4, 4:] / scale
    assert abs(expected).max() > 0.3
    np.testing.assert_allclose(found, expected, atol=0.03)
    assert np.array_equal(crossed, between_materials(second, 102, at, 9237, 102, at).T)


def test_a_template_must_have_the_decks_levels_and_backgrounds(tmp_path):
    def without_backgrounds(files):
        resolved_range(files)["NAPS"] = 1
        for mt in (2, 18, 107):
            files[3].pop(mt)

    def moved(files):
        resolved_range(files)["l_group"][0]["ER"][4] = 91.0

    result, output = fit(tmp_path, {"type": "resolved", **tabled(tmp_path)}), tmp_path / "new.endf"
    for edit, cause in ((moved, "they first differ at 90 eV"), (lambda _: None, "MF3 are not")):
        template = write_tape(tmp_path / "other.endf", 3, edit)
        assert cause in export(result, output, "--template", template, status=2).output
        assert not output.exists()
    export(result, output, "--template", write_tape(tmp_path / "same.endf", 3, without_backgrounds))


@pytest.mark.parametrize(
    ("lrf", "parameters", "cause"),
    [
        (2, {"scattering_radius1": 7.0}, "one scattering radius for all waves"),
        (3, {"channel_radius": 7.0}, "no place for a `channel_radius`"),
    ],
)
def test_radii_that_the_format_cannot_hold_are_refused(tmp_path, lrf, parameters, cause):
    result = fit(tmp_path, taped(tmp_path, lrf), parameters=parameters)
    assert cause in export(result, tmp_path / "new.endf", status=2).output


def test_a_width_that_least_squares_made_negative_is_refused(tmp_path):
    model = taped(tmp_path, 3, {"energy_range": [20, 22], "energy": "5 meV"})
    result = bmcfit.load(
        fit(tmp_path, model, parameters={"Gg@21": {"value": 0.06, "uncertainty": 0.01}})
    )
    result.posterior.mean[0] *= -1
    with pytest.raises(InputError, match="has made Gg@21 negative"):
        export_endf(result, tmp_path / "fit.h5", tmp_path / "new.endf", EndfOptions())
