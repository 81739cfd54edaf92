"""What only a real process shows: workers, signals, pipes, terminals and imports."""

import os
import random
import resource
import signal
import subprocess
import sys
import time

import pytest
from example_study import PROGRAM, command, listing, write_deck

import bmcfit
from bmcfit.cli import progress
from bmcfit.workflow.pool import map_unordered


@pytest.fixture(autouse=True)
def heeding_ctrl_c():
    """A shell's background job ignores it, and so would the processes that these tests start."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def variants(folder, count):
    edits = [("title: Example", f"solver: {{seed: {k}}}") for k in range(count)]
    return [write_deck(folder, f"{k}.yaml", edit) for k, edit in enumerate(edits)]


def test_workers_give_the_same_bytes_and_the_same_order(tmp_path):
    decks = variants(tmp_path, 5)
    decks.insert(2, write_deck(tmp_path, "bad.yaml", ("observable", "observible")))
    arguments = ["run", *decks, "--json", "--output-dir", tmp_path / "out"]
    alone = command(*arguments, status=2).stdout
    (tmp_path / "out").rename(tmp_path / "alone")
    together = subprocess.run([*PROGRAM, *arguments, "--jobs", "2"], capture_output=True, text=True)
    assert (together.returncode, together.stdout) == (2, alone)
    contents = [
        [path.read_bytes() for path in sorted((tmp_path / name).iterdir())]
        for name in ("alone", "out")
    ]
    assert contents[0] == contents[1]
    assert len(set(contents[0])) == 5


def square_unless_three(number):
    if number == 3:
        os.kill(os.getpid(), signal.SIGKILL)
    return number**2


def test_a_killed_worker_loses_only_its_own_item():
    items = [1, 3, 2, 3, 4] * 6
    answers = sorted(map_unordered(square_unless_three, items, 2, lambda item: "lost"))
    assert answers == list(enumerate([1, "lost", 4, "lost", 16] * 6))


def started(decks, *options):
    """A batch in a process group of its own, once it has written its first result."""
    process = subprocess.Popen(
        [*PROGRAM, "run", *decks, "--json", *options],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        start_new_session=True,
    )
    assert process.stdout.readline()
    return process


@pytest.mark.parametrize("jobs", ["1", "2"])
def test_ctrl_c_ends_a_batch_cleanly(tmp_path, jobs):
    process = started(variants(tmp_path, 200), "--jobs", jobs)
    os.killpg(process.pid, signal.SIGINT)
    _, messages = process.communicate(timeout=60)
    assert (process.returncode, messages) == (130, b"interrupted\n")
    assert not list(tmp_path.glob(".*"))
    assert all(bmcfit.load(path).converged for path in tmp_path.glob("*.h5"))


def test_ctrl_c_in_a_finaliser_is_not_lost():
    program = """
import time, weakref
from bmcfit.cli import cli, main

def interrupt():
    raise KeyboardInterrupt

def invoke():
    weakref.finalize(set(), interrupt)
    time.sleep(0.5)

cli.callback = invoke
main(["show", "any.h5"])
"""
    outcome = subprocess.run([sys.executable, "-c", program], capture_output=True)
    assert (outcome.returncode, outcome.stderr) == (130, b"interrupted\n")


def test_workers_end_with_their_parent(tmp_path):
    process = started(variants(tmp_path, 200), "--jobs", "2")
    process.kill()
    # The pipes close only when the workers, which hold them too, have gone.
    assert process.communicate(timeout=60)[1] == b""


def test_a_closed_pipe_ends_quietly(tmp_path):
    process = started(variants(tmp_path, 200))
    process.stdout.close()
    assert (process.stderr.read(), process.wait()) == (b"", 141)


def rewrite_for_ever(decks, output):
    """Fork a process that keeps running the decks, all to one output."""
    if (child := os.fork()) == 0:
        try:
            while True:
                for deck in decks:
                    bmcfit.run(deck, output, method="gls")
        finally:
            os._exit(1)
    return child


def test_kills_and_rivals_leave_a_whole_result(tmp_path):
    decks, output = variants(tmp_path, 2), tmp_path / "shared.h5"
    whole = []
    for deck in decks:
        bmcfit.run(deck, output, method="gls")
        whole.append(output.read_bytes())
    moments = random.Random(0)
    for _ in range(25):
        rivals = [rewrite_for_ever(decks, output), rewrite_for_ever(decks[::-1], output)]
        time.sleep(moments.uniform(0, 0.1))
        seen = output.read_bytes()
        for child in rivals:
            os.kill(child, signal.SIGKILL)
        endings = [os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) for child in rivals]
        assert endings == [-signal.SIGKILL] * 2
        assert seen in whole
        assert output.read_bytes() in whole


def test_a_write_that_runs_out_of_room_keeps_the_old_result(tmp_path):
    deck = write_deck(tmp_path)
    command("run", deck, "--method", "gls")
    old = (tmp_path / "deck.h5").read_bytes()
    outcome = subprocess.run(
        [*PROGRAM, "run", deck],
        capture_output=True,
        text=True,
        env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000)),
    )
    assert (outcome.returncode, outcome.stdout) == (4, "")
    assert "cannot write" in outcome.stderr
    assert (tmp_path / "deck.h5").read_bytes() == old
    assert listing(tmp_path) == ["deck.h5", "deck.yaml", "total.csv"]


def imported_by(*arguments):
    program = [sys.executable, "-X", "importtime", *PROGRAM[1:], *arguments]
    log = subprocess.run(program, capture_output=True, text=True, check=True).stderr
    return {line.rpartition("|")[2].strip() for line in log.splitlines()}


def test_commands_import_only_what_they_need(tmp_path):
    assert not imported_by("--help") & {"numpy", "h5py", "yaml"}
    modules = imported_by("run", write_deck(tmp_path))
    assert "numpy" in modules
    assert not modules & {"scipy", "multiprocessing", "importlib.metadata", "threadpoolctl"}


def test_the_shell_completes_commands_and_choices():
    def complete(*words):
        names = {"COMP_WORDS": " ".join(words), "COMP_CWORD": str(len(words) - 1)}
        environment = os.environ | names | {"_BMCFIT_COMPLETE": "bash_complete"}
        return subprocess.check_output(PROGRAM, env=environment, text=True).split()

    assert complete("bmcfit", "com") == ["plain,compare"]
    assert complete("bmcfit", "run", "--method", "m") == ["plain,mc_margi"]


@pytest.mark.parametrize(
    ("terminal", "quiet", "delay", "shown"),
    [
        (True, False, 0, True),
        (False, False, 0, False),
        (True, True, 0, False),
        (True, False, 99, False),
    ],
)
def test_progress_shows_for_long_work_on_a_terminal(
    capsys, monkeypatch, terminal, quiet, delay, shown
):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    monkeypatch.setattr(progress, "DELAY", delay)
    bar = progress.Progress(quiet=quiet)
    bar(0.5)
    bar.clear()
    written = capsys.readouterr().err
    assert ("50%" in written and written.endswith(" \r")) if shown else written == ""


def shell(line, folder):
    """A line of bash, in which "$@" is the command."""
    return subprocess.run(["bash", "-c", line, "-", *PROGRAM], cwd=folder, capture_output=True)


@pytest.mark.parametrize(
    ("line", "status"),
    [
        ('"$@" compare nosuch.h5 other.h5 2>/dev/full', 2),
        ('"$@" compare 2>/dev/full', 2),
        ('"$@" run - -o a.h5 <&-', 2),
        ('"$@" run deck.yaml --method gls >&- 2>&-', 0),
        ('"$@" --help >/dev/full', 4),
    ],
)
def test_closed_and_full_streams_keep_the_status(tmp_path, line, status):
    if "/dev/full" in line and not os.path.exists("/dev/full"):  # noqa: PTH110
        pytest.skip("no /dev/full")
    write_deck(tmp_path)
    ended = shell(line, tmp_path)
    assert (ended.returncode, b"Traceback" in ended.stderr) == (status, False)


def test_a_terminal_that_lacks_a_letter_gets_an_escape_and_a_deck_stays_utf8(tmp_path):
    write_deck(tmp_path, "deck.yaml", ("Example", "σ"))
    line = 'export PYTHONIOENCODING=latin-1; "$@" run deck.yaml && "$@" show deck.h5 --deck'
    printed = shell(line, tmp_path).stdout
    assert printed.startswith(b"\\u03c3\n")
    assert "title: σ\n".encode() in printed


def test_sigterm_leaves_no_scratch_of_an_export(tmp_path):
    (tmp_path / "out").mkdir()
    bmcfit.run(write_deck(tmp_path), method="gls")
    script = (
        "import os, pathlib; from bmcfit.cli import main\n"
        "pathlib.Path.write_bytes = lambda *_: os.kill(os.getpid(), 15)\n"
        "main('export deck.h5 --format csv -o out'.split())"
    )
    assert subprocess.run([PROGRAM[0], "-c", script], cwd=tmp_path).returncode == -signal.SIGTERM
    assert listing(tmp_path / "out") == []
