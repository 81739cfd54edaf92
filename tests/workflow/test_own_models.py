"""Functions and programs as models: their answers, their failures, and the store of their runs."""

import os
import re
import signal
import subprocess
import sys
from functools import partial

import numpy as np
import pytest
import yaml
from example_study import PROGRAM, ROOT, command, listing, write_deck
from own_decks import COMMAND, PYTHON, Diary, own_deck, python_deck, wait_for
from reference_cases import answers, case_deck

import bmcfit
from bmcfit.models.own.digits import last_places
from bmcfit.workflow.study import open_study

GROUPS = ("predict: {energies", "predict: {groups: [30 keV, 60 keV, 150 keV], energies")


def run(deck, **options):
    return bmcfit.run(deck, allow_code=True, write=False, **options)


def failure(deck, *options, status=4):
    return command("run", deck, "--allow-code", *options, status=status).stderr


def assert_agree(found, exact, tolerance):
    pairs = [(found.posterior, exact.posterior), (found.multigroup, exact.multigroup)]
    for ours, theirs in [*pairs, (found.cross_sections["total"], exact.cross_sections["total"])]:
        assert np.abs((ours.mean - theirs.mean) / theirs.std).max() < tolerance
        assert ours.std == pytest.approx(theirs.std, rel=tolerance)
    assert found.misfit.chi2 == pytest.approx(exact.misfit.chi2, abs=0.01)
    assert found.experiments["uttley"].chi2 == pytest.approx(exact.experiments["uttley"].chi2, 0.01)
    assert found.converged


@pytest.mark.parametrize(
    ("keys", "overrides"),
    [
        ({}, {}),
        ({}, {"solver.method": "gls"}),
        ({}, {"solver.method": "mc_margi"}),
        ({}, {"solver.sampler": "importance", "solver.samples": 1024}),
        ({"batched": True}, {}),
        ({"emulate": False}, {"solver.method": "gls"}),
        ({"smooth": True}, {"experiments.uttley.energy_scale": {"value": 1, "uncertainty": "1%"}}),
    ],
)
def test_a_function_gives_the_answer_of_the_built_in_model(tmp_path, keys, overrides):
    exact = run(write_deck(tmp_path, "urr.yaml", GROUPS), overrides=overrides)
    found = run(python_deck(tmp_path, "", GROUPS, **keys), overrides=overrides)
    # With one seed, both take all but the same samples.
    assert_agree(found, exact, 0.002)
    if "emulator_error" in found.diagnostics:
        assert found.diagnostics["model_evaluations"] < 300


def test_a_program_gives_it_too_and_its_result_runs_again(tmp_path):
    exact = run(write_deck(tmp_path, "urr.yaml", GROUPS), method="gls")
    deck = own_deck(tmp_path / "own", COMMAND, GROUPS)
    options = "--allow-code", "--jobs", 2, "--store", tmp_path / "store"
    command("run", deck, "--method", "gls", *options, "-o", tmp_path / "first.h5")
    assert_agree(bmcfit.load(tmp_path / "first.h5"), exact, 0.002)
    (tmp_path / "own").rename(tmp_path / "gone")
    command("run", tmp_path / "first.h5", *options, "-o", tmp_path / "again.h5")
    assert (tmp_path / "again.h5").read_bytes() == (tmp_path / "first.h5").read_bytes()


@pytest.mark.parametrize(
    ("case", "kind", "most"),
    [("paper", "python", 500), ("paper", "command", 500), ("five-sets", "python", 3000)],
)
def test_the_reference_answers_take_few_runs(tmp_path, case, kind, most):
    path = case_deck(case)
    deck = yaml.safe_load(path.read_text())
    own_deck(tmp_path, PYTHON)
    function = {"function": "own_total.py:total", "parameters": list(deck["parameters"])}
    deck["model"] = {"python": PYTHON | function, "command": COMMAND}[kind]
    for experiment in deck["experiments"].values():
        experiment["data"] = str(path.parent / experiment["data"])
    (tmp_path / "case.yaml").write_text(yaml.safe_dump(deck, sort_keys=False))
    for method, tolerance in (("bmc", 0.035), ("gls", 0.002)):
        result = run(
            tmp_path / "case.yaml", method=method, overrides={"solver.precision": 0.02}, jobs=2
        )
        exact, found = answers(case)[method]["marginalize"], result.posterior
        assert result.converged
        assert result.diagnostics["model_evaluations"] <= most
        assert np.abs((found.mean - exact["mean"]) / exact["std"]).max() < tolerance
        assert found.std == pytest.approx(exact["std"], rel=tolerance)
        assert found.correlation == pytest.approx(np.array(exact["correlation"]), abs=2 * tolerance)


def test_derivatives_are_used_if_given(tmp_path):
    def width(factor):
        slopes = f"{{'total': {{'S0': {factor} * 1e4, 'S1': 2e3 * energies / 1e5}}}}"
        value = "{'total': 10.5 + 1e4 * values['S0'] + 2e3 * values['S1'] * energies / 1e5}"
        deck = python_deck(tmp_path, returns=f"{value}, {slopes}", batched=True, derivatives=True)
        overrides = {"solver.nuisance": "fix", "parameters.S1": 2e-4, "solver.accept_misfit": True}
        return run(deck, method="gls", overrides=overrides)

    right = width(1)
    information = (1e4**2 / right.experiments["uttley"].uncertainty ** 2).sum() + 1.29e-5**-2
    assert right.posterior.std[0] == pytest.approx(information**-0.5, rel=1e-9)
    for factor in (-1, 1.05):
        with pytest.warns(UserWarning, match="derivatives by S0 do not agree"):
            assert not width(factor).converged


def test_several_nuclides_and_reactions_in_other_observables(tmp_path):
    (tmp_path / "mine.py").write_text(
        "def model(v, e):\n    return {'U-238.capture': v['a'] / e**0.5, 'Au-197.capture': 2.0}"
    )
    (tmp_path / "ratio.csv").write_text("energy_eV,ratio,uncertainty\n100,0.15,0.01\n")
    (tmp_path / "deck.yaml").write_text("""
model: {type: python, function: "mine.py:model", nuclides: [U-238, Au-197], parameters: [a]}
parameters: {a: {value: 2, uncertainty: 0.2}}
experiments:
  ratio:
    observable: ratio
    numerator: {reaction: capture, nuclide: U-238}
    denominator: {reaction: capture, nuclide: Au-197}
    data: ratio.csv
solver: {accept_misfit: true}
""")
    posterior = run(tmp_path / "deck.yaml", method="gls").posterior
    assert (posterior.mean[0], posterior.std[0]) == pytest.approx((2.5, 0.2 / 2**0.5))


def test_no_free_input_takes_one_run_and_no_data_gives_the_prior(tmp_path):
    deck = python_deck(tmp_path)
    only_scale = {
        "S0": 1.17e-4,
        "S1": 2.2e-4,
        "Rinf0": -0.1,
        "norm": {"value": 1, "uncertainty": 1},
    }
    result = run(deck, overrides={"parameters": only_scale, "nuisance": {"bkg": 0}})
    assert result.diagnostics["model_evaluations"] <= 2
    assert result.posterior.std[0] == pytest.approx(0.01 / 4, rel=0.05)
    result = run(deck, overrides={"experiments": {}, "nuisance": {}})
    assert result.posterior.std == pytest.approx(result.prior.std, rel=0.04)


def test_structure_within_a_group_is_a_fault_until_it_is_resolved(tmp_path):
    peak = "{'total': total(values, energies)['total'] + 9 / (1 + ((energies - 1e5) / 300) ** 2)}"
    deck = python_deck(tmp_path, "", GROUPS, returns=peak, batched=True)
    assert "model.resolution" in failure(deck, "--method", "gls", status=3)
    fine = run(deck, method="gls", overrides={"model.resolution": "0.1%"})
    smooth = run(deck, method="gls", overrides={"model.function": "own_total.py:total"})
    area = 9 * np.pi * 300 / 1e5 / np.log(150 / 60)
    assert fine.converged
    assert fine.multigroup.mean[1] - smooth.multigroup.mean[1] == pytest.approx(area, rel=0.1)


def test_code_runs_only_when_it_is_allowed(tmp_path):
    marker, result = tmp_path / "ran", tmp_path / "deck.h5"
    deck = python_deck(tmp_path, smooth=True, batched=True, target="U-238")
    with (tmp_path / "mine.py").open("a") as file:
        print(f"open({str(marker)!r}, 'w').close()", file=file)
    command("run", deck, "--allow-code")
    marker.unlink()
    for arguments in (
        ["run", deck],
        ["run", result, "-o", tmp_path / "b.h5"],
        ["crosscheck", deck],
    ):
        assert "--allow-code" in command(*arguments, status=2).stderr
    with pytest.raises(bmcfit.InputError, match="allow_code=True"):
        bmcfit.run(deck)
    command("check", deck)
    command("check", result)
    command("show", result)
    command("compare", result, result)
    command("export", result, "--format", "csv", "-o", tmp_path / "tables")
    assert not marker.exists()


def test_crosscheck_shares_its_runs_among_the_solvers(tmp_path):
    diary = Diary(tmp_path)
    assert (
        "adequate"
        in command("crosscheck", python_deck(tmp_path, diary.body), "--allow-code").stdout
    )
    assert len(set(diary.runs())) == len(diary.runs()) < 400


def test_a_module_that_the_deck_does_not_list_is_out_of_reach(tmp_path, monkeypatch):
    deck = python_deck(tmp_path, files=[])
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    assert "model.files" in failure(deck)


def test_an_installed_function_and_a_registered_type(tmp_path, monkeypatch):
    site = tmp_path / "site"
    (site / "optics-1.0.dist-info").mkdir(parents=True)
    (site / "optics-1.0.dist-info" / "METADATA").write_text("Name: optics\nVersion: 1.0\n")
    points = "[bmcfit.models]\noptical = optics.waves:total\n"
    (site / "optics-1.0.dist-info" / "entry_points.txt").write_text(points)
    (site / "optics").mkdir()
    (site / "optics" / "__init__.py").write_text("")
    (site / "optics" / "waves.py").write_bytes((ROOT / "decks" / "own_total.py").read_bytes())
    monkeypatch.syspath_prepend(site)
    keys = {"parameters": PYTHON["parameters"], "batched": True}
    named = run(own_deck(tmp_path, {"type": "python", "function": "optics.waves:total", **keys}))
    (site / "optics" / "__init__.py").write_text("# changed")
    registered = run(own_deck(tmp_path, {"type": "optical", **keys}))
    assert registered.posterior.mean.tolist() == named.posterior.mean.tolist()
    assert registered.diagnostics["model_sha256"] != named.diagnostics["model_sha256"]
    assert "optics" not in sys.modules


@pytest.mark.parametrize(
    ("body", "keys", "words"),
    [
        (
            "print('at step 3'); 1 / 0",
            {},
            ["ZeroDivisionError", "| at step 3", '"mine.py", line 6'],
        ),
        ("print('at step 3'); os.kill(os.getpid(), 9)", {}, ["signal 9", "| at step 3"]),
        ("print('at step 3'); time.sleep(60)", {"timeout": 1.5}, ["after 1.5 s", "| at step 3"]),
        ("energies[2] = np.nan", {}, ["gave nan for total at 45 keV"]),
        ("return {'totl': energies}", {}, ["no 'total', only 'totl'"]),
        ("return {'total': energies[:3]}", {}, ["shape (3,), not (17,)"]),
        ("return {'total': energies[0] / 2e3}", {}, ["one value for all energies"]),
        ("return {'total': np.ma.masked_less(energies, 3e4)}", {}, ["nan for total at 25 keV"]),
        *(
            (f"values = {{k: {pick} for k, v in values.items()}}", {"batched": True}, ["alone"])
            for pick in ("v[0, 0]", "v[-1:]", "v.mean() + 0 * v")
        ),
        ("assert (values['S0'] < 1.5e-4).all()", {"batched": True}, ["at fault has S0 = 0.0001"]),
    ],
)
def test_a_failed_run_is_reported_with_its_parameters(tmp_path, body, keys, words):
    message = failure(python_deck(tmp_path, body, **keys))
    assert all(word in message for word in [*words, "S0 = 0.000", "Rinf0 = -0.1"]), message
    assert not (tmp_path / "deck.h5").exists()


@pytest.mark.parametrize(
    ("script", "keys", "words"),
    [
        ("echo out; echo why >&2; exit 7", {}, ["status 7", "| out", "| why"]),
        ("echo E_keV,total_b; echo 25,13", {}, ["no row for 35 keV"]),
        ("echo energy,total_b; echo 25,13", {}, ["energy has no unit"]),
        ("echo E_keV,total_b; echo 25,13; echo 35,NaN", {}, ["standard output:3", "NaN"]),
        (
            "python3 own_program.py > t; cat t; tail -1 t",
            {"files": ["own_program.py"]},
            ["more than one row for 175 keV"],
        ),
        ("yes", {}, ["past the limit of 200,000,000 bytes"]),
        ("yes >&2", {}, ["past the limit of 200,000,000 bytes"]),
        ("yes > out", {"output": "out"}, ["past the limit of 200,000,000 bytes"]),
        ("echo done", {"output": "total.out"}, ["wrote no total.out", "| done"]),
    ],
)
def test_so_is_a_failed_program(tmp_path, script, keys, words):
    (tmp_path / "model.sh").write_text(f"#!/bin/sh\n{script}\n")
    message = failure(own_deck(tmp_path, {**COMMAND, "command": ["./model.sh"], **keys}))
    assert all(word in message for word in [*words, "S0 = 0.000"]), message


def test_each_run_has_a_fresh_folder_and_no_shell_reads_the_arguments(tmp_path):
    (tmp_path / "model.sh").write_text(
        "#!/bin/sh\n[ \"$1\" = '$HOME; *' ] && [ ! -e out ] && read a < x || exit 1\n"
        'while read e; do echo "$e $a"; done > out\n'
    )
    (tmp_path / "energies.in").write_text("{{energies_keV:.3f}}\n")
    (tmp_path / "x.in").write_text("{{ a }}\n")
    model = {
        "type": "command",
        "command": ["./model.sh", "$HOME; *"],
        "template": {"e": "energies.in", "x": "x.in"},
        "output": "out",
        "columns": ["energy_keV", "total_mb"],
    }
    parameters = {"a": {"value": 12000, "uncertainty": 1e5}}
    overrides = {"parameters": parameters, "solver.accept_misfit": True}
    deck, path = own_deck(tmp_path, model), tmp_path / "deck.h5"
    result = bmcfit.run(deck, method="gls", overrides=overrides, allow_code=True, jobs=2)
    again = run(path, store=tmp_path / "bmcfit-runs")
    assert again.diagnostics["model_sha256"] == result.diagnostics["model_sha256"]
    data = result.experiments["uttley"]
    mean = np.average(data.measured, weights=data.uncertainty**-2)
    assert result.posterior.mean[0] == pytest.approx(1e3 * mean, rel=1e-6)


def is_running(pid):
    status = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True)
    return status.stdout.strip()[:1] not in ("", "Z")


@pytest.mark.parametrize("sign", [signal.SIGKILL, signal.SIGINT])
def test_a_killed_job_repeats_only_the_runs_in_flight(tmp_path, sign):
    diary, scratch = Diary(tmp_path), tmp_path / "scratch"
    deck = python_deck(tmp_path, diary.body)
    scratch.mkdir()
    diary.gate.touch()
    arguments = [*PROGRAM, "run", deck, "--allow-code", "--jobs", "2"]
    # A shell's background job ignores SIGINT, and so would this one.
    heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    environment = {**os.environ, "TMPDIR": str(scratch)}
    with subprocess.Popen(arguments, env=environment, preexec_fn=heed) as job:
        try:
            wait_for(lambda: len(diary.runs()) > 100)
        finally:
            job.send_signal(sign)
    wait_for(lambda: not any(is_running(pid) for pid in {pid for pid, _ in diary.entries()}))
    assert listing(scratch) == []
    diary.gate.unlink()

    command("run", deck, "--allow-code", "--jobs", 3)
    # Those in flight, and the checks of the two rounds that are reused.
    assert 1 + 4 <= len(diary.runs()) - len(set(diary.runs())) <= 2 + 4
    whole = tmp_path / "whole.h5"
    command("run", deck, "--allow-code", "--store", tmp_path / "empty", "-o", whole)
    assert (tmp_path / "deck.h5").read_bytes() == whole.read_bytes()


def test_the_store_serves_only_sound_runs_of_the_same_model(tmp_path):
    diary = Diary(tmp_path)
    deck = python_deck(tmp_path, diary.body)

    def new_runs(**overrides):
        diary.path.write_text("")
        run(deck, method="gls", overrides=overrides, store=tmp_path / "bmcfit-runs")
        return len(diary.runs())

    first = new_runs()
    assert first > 100
    assert 3 <= (checks := new_runs()) < 12
    damaged = next((tmp_path / "bmcfit-runs").glob("*/*.run"))
    damaged.write_bytes(damaged.read_bytes()[:-8])
    assert new_runs() == checks + 1
    assert new_runs(**{"parameters.Rinf0": -0.101}) == first
    with (tmp_path / "own_total.py").open("a") as file:
        file.write("AWR = 236.0\n")
    assert new_runs() == first


def test_a_changed_template_or_program_is_another_model(tmp_path):
    script = tmp_path / "own_program.py"
    deck = own_deck(tmp_path, {**COMMAND, "command": ["sh", str(script)]})
    digests = set()
    for path in (None, script, tmp_path / "own_program.in"):
        if path:
            path.write_text(path.read_text() + "# changed\n")
        digests.add(open_study(deck).design.model.model.program.digest())
    assert len(digests) == 3


@pytest.mark.parametrize(
    ("model", "words"),
    [
        ({**COMMAND, "command": "python3 own_program.py"}, "no shell"),
        ({**COMMAND, "output": "../out"}, "run's own folder"),
        ({**COMMAND, "columns": ["total_b"]}, "energy_eV"),
        ({**COMMAND, "timeout": "soon"}, "such as 30 s"),
        ({**COMMAND, "parameters": ["S2"]}, "not in any template"),
        ({**COMMAND, "template": "bad.in"}, "bad.in:2: 'E12.5' is not a format"),
        ({**PYTHON, "function": "own_total.py"}, "FILE.py:FUNCTION"),
        ({**PYTHON, "function": "own_totl.py:total"}, "did you mean 'own_total.py'"),
        ({**PYTHON, "function": "no_such_package:total"}, "is installed"),
        ({**PYTHON, "function": "own_total.py:total", "parameters": ["S0", "S1"]}, "uses 'Rinf0'"),
        ({**PYTHON, "type": "pyton"}, "did you mean 'python'"),
    ],
)
def test_a_bad_model_section_is_named(tmp_path, model, words):
    (tmp_path / "bad.in").write_text("{{S0}}\n{{S1:E12.5}}\n")
    assert words in command("check", own_deck(tmp_path, model), status=2).stderr


def test_a_missing_program_is_refused_only_when_it_is_needed(tmp_path):
    deck = own_deck(tmp_path, {**COMMAND, "command": ["no-such-program"]})
    command("check", deck)
    assert "no such program" in failure(deck, status=2)


def test_runs_are_reused_only_to_finish_a_job_or_on_request_and_never_if_stale(tmp_path):
    diary, library = Diary(tmp_path), tmp_path / "library"
    factor = f"float(open({str(library)!r}).read())"
    returns = f"{{'total': {factor} * total(values, energies)['total']}}"
    deck = python_deck(tmp_path, diary.body, returns=returns)

    def answer(scale, **options):
        library.write_text(str(scale))
        diary.path.write_text("")
        return run(deck, method="gls", **options).posterior.mean.tolist(), len(diary.runs())

    first, count = answer(1)
    assert answer(1) == (first, count)
    assert answer(1, store=tmp_path / "bmcfit-runs")[1] < 12
    changed, runs = answer(1.001, store=tmp_path / "bmcfit-runs")
    assert changed != first
    assert (changed, runs - 3) == answer(1.001, store=tmp_path / "empty")


def test_a_job_that_spent_its_budget_is_taken_up_again(tmp_path):
    diary = Diary(tmp_path)
    deck = python_deck(tmp_path, diary.body, max_runs=210)
    assert "raise model.max_runs" in failure(
        deck, "--set", "solver.precision=1e-12", "--set", "solver.samples=1024", status=3
    )
    command("run", deck, "--allow-code", "--set", "model.max_runs=1000")
    assert len(diary.runs()) - len(set(diary.runs())) < 12


def with_text(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


@pytest.mark.parametrize(
    ("old", "new", "method"),
    [
        ("{{S1}}", "{{S1:.4f}}", "bmc"),
        ("{{S0}}", "{{S0:.6f}}", "bmc"),  # fine enough for the prior, but not for the posterior
        ("{{S0}}", "{{S0:.7f}}", "gls"),
        ("{{Rinf0:.6f}}", "{{Rinf0:.0f}}", "gls"),
        ("{{energies_MeV}}", "{{energies_MeV:.2f}}", "gls"),
    ],
)
def test_a_template_that_rounds_too_coarsely_is_refused_with_its_cure(tmp_path, old, new, method):
    deck, template = own_deck(tmp_path, COMMAND), tmp_path / "own_program.in"
    with_text(template, old, new)
    message = failure(deck, "--method", method, "--jobs", 2, status=2)
    assert re.search(rf"own_program.in:\d: {re.escape(new)} rounds", message)
    with_text(template, new, re.search("write ({{.*}})", message)[1])
    command("run", deck, "--allow-code", "--method", "gls", "--jobs", 2)


def awk_deck(folder, formula, layout, energies="{{energies_keV}}", more=""):
    """A program that prints the total, a formula in e (keV) and a, and a weak capture."""
    (folder / "model.awk").write_text(
        'BEGIN {print "E_keV total_b capture_b"} NR == 1 {a = $1; next}\n'
        f'{{e = $1; printf "%s {layout} {layout}\\n", e, {formula}, a / 5000}}'
    )
    (folder / "in").write_text(f"{{{{a}}}}\n{energies}\n")
    rows = "".join(f"{10.00004 + e / 50},10,0.1\n" for e in range(8))
    (folder / "data.csv").write_text(f"energy_keV,total_b,uncertainty_b\n{rows}")
    (folder / "deck.yaml").write_text(
        "model: {type: command, command: [awk, -f, model.awk], template: in}\n"
        "parameters: {a: {value: 10, uncertainty: 0.1}}\n"
        "experiments: {flat: {observable: total, data: data.csv}}\n"
        f"solver: {{accept_misfit: true}}\n{more}"
    )
    return folder / "deck.yaml"


def test_a_table_with_too_few_digits_is_refused(tmp_path):
    for layout in ("%.0f", "%.1f", "%.3g"):
        assert "too few digits" in failure(awk_deck(tmp_path, "a", layout))
    assert run(awk_deck(tmp_path, "a", "%.3f")).posterior.std[0] == pytest.approx(0.1 / 3, 0.035)
    weak = "predict: {energies: [10 keV], reactions: [capture]}"
    assert "a prediction is rounded" in failure(awk_deck(tmp_path, "a", "%.3f", more=weak))
    capture = run(awk_deck(tmp_path, "a", "%g", more=weak)).cross_sections["capture"]
    assert capture.std[0] == pytest.approx(0.1 / 3 / 5000, 0.035)


@pytest.mark.parametrize("seed", range(4))
def test_an_answer_across_a_power_of_ten_is_held_to_the_coarser_step(tmp_path, seed):
    """Three digits resolve 0.01 below 10, but only 0.1 above it."""
    assert "too few digits" in failure(awk_deck(tmp_path, "a", "%.3g"), "--seed", seed)


def test_rounded_energies_are_refused_where_the_model_is_steep(tmp_path):
    rounded = "{{energies_keV:.3f}}"
    assert run(awk_deck(tmp_path, "a + (e - 10)", "%.8e", rounded)).converged
    steep = awk_deck(tmp_path, "a + 1e4 * (e - 10)", "%.8e", rounded)
    rows = "".join(f"{10.00004 + e / 50},{10.4 + 200 * e},0.1\n" for e in range(8))
    (tmp_path / "data.csv").write_text(f"energy_keV,total_b,uncertainty_b\n{rows}")
    assert "write {{energies_keV}}" in failure(steep)


@pytest.mark.parametrize(
    ("cells", "places"),
    [
        (["13.250", "0.003", "0.000"], [1e-3, 1e-3, 0]),
        (["1.3250E+01", "-3.0000D-03", "2.0000-1"], [1e-3, 1e-7, 1e-5]),
        (["13.2512", "2", "1e-05"], [1e-4, 1e-5, 1e-5]),
        (["13250", "250"], [1, 1]),
    ],
)
def test_the_last_place_of_printed_numbers(cells, places):
    values = [float(re.sub(r"D|(?<=\d)(?=-)", "e", cell)) for cell in cells]
    assert last_places(cells, np.array(values)) == pytest.approx(places)


def test_a_function_that_rounds_has_no_central_differences(tmp_path):
    rounded = "{'total': total(values, energies)['total'].round(3)}"
    deck = python_deck(tmp_path, returns=rounded, batched=True)
    message = failure(deck, "--method", "gls", status=3)
    advice = message.rpartition("or set ")[2].strip().replace(": ", "=")
    command("run", deck, "--allow-code", "--set", advice)


def test_the_only_absolute_paths_in_a_result_are_those_of_the_command(tmp_path):
    model = {**COMMAND, "template": str(tmp_path / "own_program.in")}
    deck = own_deck(tmp_path, model, ("total.csv", str(tmp_path / "total.csv")))
    result = bmcfit.run(deck, method="gls", allow_code=True, jobs=2)
    assert yaml.safe_load(result.deck)["model"]["command"] == COMMAND["command"]
    assert bytes(tmp_path) not in (tmp_path / "deck.h5").read_bytes()


def test_a_hopeless_misfit_is_not_sampled_on_an_emulator(tmp_path):
    deck = python_deck(tmp_path, "", ("uncertainty: 1%\n", "uncertainty: 0.1%\n"))
    assert "chi-square" in failure(deck, status=3)
    result = bmcfit.load(tmp_path / "deck.h5")
    assert (result.method, result.samples) == ("gls", None)


@pytest.mark.parametrize("emulate", [False, True])
@pytest.mark.parametrize("method", ["gls", "bmc"])
def test_a_function_takes_a_defect_and_unrecognized_uncertainties(tmp_path, method, emulate):
    terms = {
        "unrecognized": "auto",
        "model.defect": "auto",
        "predict": {"energies": ["50 keV"], "groups": ["30 keV", "100 keV"]},
    }
    keys = {"write": False, "method": method, "overrides": terms, "allow_code": True}
    deck = python_deck(tmp_path, emulate=emulate)
    own, built_in = (bmcfit.run(each, **keys) for each in (deck, write_deck(tmp_path, "urr.yaml")))
    tolerance = 0.01 if method == "gls" else 0.05
    for part in ("posterior", "multigroup"):
        found, expected = getattr(own, part), getattr(built_in, part)
        assert np.abs((found.mean - expected.mean) / expected.std).max() < tolerance
        assert found.std == pytest.approx(expected.std, rel=tolerance)
    assert own.defect.size == pytest.approx(built_in.defect.size, rel=0.02)
    if method == "gls":
        command("validate", deck, "--allow-code", "--method", "gls", "--set", "model.defect=1%")
