"""Every command in the manual is run, and what it answers is checked.

Those that answer from the published results must print what the manual shows. Each of the others
has a test that names it with `@documents`. Most run on the tests' tiny packages, with a stand-in
for each release and built-in probe that those lack.
"""

import json
import re
import shlex
import shutil
import subprocess
import sys

import pytest
from uv import find_uv_bin

import kerasect
from kerasect.cli import parser
from kerasect.results.store import Store
from tests.conftest import CASES, ROOT, User, asserts, make_record, store_of
from tests.fakes.history import git
from tests.fakes.index import Server
from tests.fakes.project import package
from tests.running.test_cluster import site  # noqa: F401
from tests.running.test_devices import gpu_host  # noqa: F401

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
_, COMMANDS = parser.build()
MANUAL = "\n".join(page.read_text() for page in PAGES)
NAME = f"(?:{'|'.join(COMMANDS)})"
COMMAND = rf"(?m)^(?:\$ |- run: | *)kerasect ({NAME}\b(?:'[^'\n]*'|[^#>|\n])*)"
IN_A_SENTENCE = rf"`kerasect ({NAME} [^`]+)`"
OFFLINE = re.compile(r"(pin|check|show|repair)\b(?!.*--(verify|live))")
TRANSCRIPTS = [
    block
    for block in re.findall(r"(?s)```console\n(.*?)```", MANUAL)
    if OFFLINE.match(re.search(COMMAND, block)[1])
]
CHECKED = {line.strip() for block in TRANSCRIPTS for line in re.findall(COMMAND, block)}

SCHEDULER = "tcp://10.0.0.1:8786"
MATRIX = """
    default: quick
    suites:
      quick: {keras: [3.6.0, 3.7.0], tensorflow: 2.18.0, probes: [nan], replicas: 2}
      full: {keras: [3.7.0, 3.8.0], tensorflow: [2.18.0, 2.18.1], probes: [nan], replicas: 2}
      gpu: {keras: [3.7.0, 3.10.0], tensorflow: 2.18.0, probes: [nan], replicas: 2}
"""
PROBE = """
import probekit
import keras
import tensorflow as tf

def probe(run):
    tf.config.experimental.enable_tensor_float_32_execution = bool  # The tiny one lacks it.
    run.strategy()
    run.check("wrong value", {})

probekit.main(probe)
"""


def documents(*lines):
    """Make a test the check of these commands of the manual. It takes each as `line`."""
    CHECKED.update(lines)
    return pytest.mark.parametrize("line", lines)


def test_every_command_in_the_manual_is_checked():
    found = re.findall(COMMAND, MANUAL) + re.findall(IN_A_SENTENCE, MANUAL)
    assert {" ".join(line.split()) for line in found} == CHECKED


@pytest.mark.parametrize(
    "line", sorted(re.findall(COMMAND, "\n".join(each.epilog for each in COMMANDS.values())))
)
def test_every_example_in_the_help_parses(line):
    assert parser.parse(shlex.split(line))[0] == line.split()[0]


@pytest.mark.parametrize("block", TRANSCRIPTS, ids=lambda block: re.search(COMMAND, block)[1])
def test_what_the_manual_shows_is_what_is_printed(user, block):
    if "tests/" in block:
        (user.folder / "tests").symlink_to(ROOT / "tests")
    for command, shown in re.findall(r"(?m)^\$ (.*)\n((?:(?!\$ ).*\n)*)", block):
        program, *words = shlex.split(command)
        if program == "cat":
            user.write(words[0], shown)
            continue
        pattern = re.escape(shown).replace(re.escape("...\n"), "(?s:.*)").replace(r"\.\.\.", ".*")
        assert re.fullmatch(pattern, printed := user(*words).out), printed


def enter(user, line, code=0, **options):
    """Run a line of the manual, check its exit status, and return what it printed."""
    assert SCHEDULER not in line  # No test may reach for that address.
    done = user(*shlex.split(line), **options)
    assert done.code == code, done.out + done.err
    return done.out


def has_row(printed, *words):
    """Return whether one line has all of these words, in this order."""
    return bool(re.search(".*".join(map(re.escape, words)), printed))


def records_in(folder):
    return Store(folder, pytest.fail).records


def outcomes_in(folder):
    return sorted((record.keras, record.outcome) for record in records_in(folder))


def blamed_in(folder):
    """Return the verb, release and commit of each change that the one stored bisection found."""
    (bisection,) = Store(folder, pytest.fail).bisections()
    assert bisection.status == "found"
    return [(change.verb, change.release, change.commit) for change in bisection.changes]


def assert_blames(user, printed, commit, release="3.7.0"):
    assert commit[:10] in printed.partition("\n")[0]
    assert blamed_in(user.results) == [("broke", release, commit)]


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """Return a checkout of kerasect whose matrix, `nan` and `evaluate` fit the tiny packages.

    `nan` fails on Keras 3.7.0 alone, and `evaluate` passes there alone.
    """
    root = tmp_path_factory.mktemp("checkout")
    for name in ("src", "results"):
        (root / name).symlink_to(ROOT / name)
    shutil.copytree(ROOT / "probes", root / "probes")
    for name, right in {"nan": "keras.value() == 1", "evaluate": "keras.value() == 2"}.items():
        path = root / "probes" / f"{name}.py"
        settings = path.read_text().partition('"""')[0]
        path.write_text(settings + PROBE.format(right))
    (root / "matrix.yaml").write_text(MATRIX)
    return root


@pytest.fixture
def reader(user, checkout):
    """Return a user of that checkout."""
    user.environment["PYTHONPATH"] = str(checkout / "src")
    return user


@pytest.fixture
def author(user, tmp_path):
    """Return a user whose folder is a project, with a test that fails on Keras 3.7.0 alone."""
    user.results = tmp_path / "results"
    user.environment["KERASECT_RESULTS"] = str(user.results)
    user.environment["UV_INDEX"] = user.environment.pop("UV_DEFAULT_INDEX")  # For pytest itself.
    test = "import keras\n\ndef test_the_saved_model_loads():\n    assert keras.value() == 1\n"
    files = package(dependencies=["keras==3.6.0", "tensorflow==2.18.0"])
    for name, text in (files | {"tests/test_model.py": test}).items():
        user.write(name, text)
    return user


# Bisecting


@documents("bisect repro.py --good 3.6.0 --bad 3.7.0 --tensorflow 2.18.0")
def test_bisect_a_script_that_only_prints(user, repo, line):
    user.write("repro.py", "import keras\nprint('loss:', 'nan' if keras.value() > 1 else 0.5)")
    assert_blames(user, enter(user, line), repo.commits["break"])


@documents("bisect repro.py --good 3.6.0 --bad 3.7.0 --fail-if 'loss: nan'")
def test_bisect_by_a_pattern(user, repo, line):
    user.write("repro.py", "import keras\nprint('loss:', 'nan' if keras.value() > 1 else 0.5)")
    assert_blames(user, enter(user, line), repo.commits["break"])
    assert ("3.7.0", "fail") in outcomes_in(user.results)


@documents("bisect repro.py --bad 3.7.0")
def test_bisect_from_one_end(user, repo, line):
    user.write("repro.py", asserts("value"))
    assert_blames(user, enter(user, line), repo.commits["break"])


@documents("bisect repro.py --backend torch --good 3.6.0 --bad 3.7.0")
def test_bisect_on_another_backend(user, repo, line):
    user.write("repro.py", asserts("value"))
    assert_blames(user, enter(user, line), repo.commits["break"])
    assert {record.backend for record in records_in(user.results)} == {"torch"}


@documents("bisect repro.py --good 3.6.0 --bad 3.7.0 --measure time")
def test_bisect_a_slowdown(user, repo, line):
    user.write("repro.py", "import keras, time\ntime.sleep(0.02 + 0.2 * (keras.value() - 1))")
    assert_blames(user, enter(user, line), repo.commits["break"])


@documents("bisect repro.py --good last-month.txt --bad today.txt")
def test_bisect_between_files_of_pins(user, repo, line):
    user.write("repro.py", asserts("value"))
    user.write("last-month.txt", "keras==3.6.0\ntensorflow==2.18.0")
    user.write("today.txt", "keras==3.7.0\ntensorflow==2.18.0")
    assert_blames(user, enter(user, line), repo.commits["break"])


@documents("bisect load.py --prepare save.py --good 3.6.0 --bad 3.7.0")
def test_bisect_loading_what_the_good_end_saved(user, repo, line):
    user.write("save.py", "import keras\nopen('saved', 'w').write(str(keras.value()))")
    user.write("load.py", "import keras\nassert open('saved').read() == str(keras.value())")
    assert_blames(user, enter(user, line), repo.commits["break"])


@documents("bisect train.py --good 3.6 --bad 3.7 --with pandas --env MODE=small -- --epochs 1")
def test_bisect_with_packages_variables_and_arguments(user, repo, line):
    given = """
        import importlib.metadata, os, sys, keras
        importlib.metadata.version("helper")
        assert (os.environ["MODE"], sys.argv[1:]) == ("small", ["--epochs", "1"])
        assert keras.merged() == 1
    """
    user.write("train.py", given)
    printed = enter(user, line.replace("pandas", "helper"))
    assert_blames(user, printed, repo.commits["on the side"])


@documents("bisect repro.py --package numpy --keras 3.7.0 --good 1.26.4 --bad 2.0.2")
def test_bisect_the_releases_of_numpy(user, line):
    user.write("repro.py", "import numpy\nassert numpy.__version__.startswith('1.')")
    assert has_row(enter(user, line), "numpy", "2.0.0")
    assert blamed_in(user.results) == [("broke", "2.0.0", None)]


@documents("bisect repro.py --package jax --keras 3.8.0 --good 0.5.3 --bad 0.6.2")
def test_bisect_the_releases_of_a_backend(user, line):
    user.write("repro.py", "import jax\njax.spmd_mode")
    assert has_row(enter(user, line), "jax", "0.6.2")
    assert blamed_in(user.results) == [("broke", "0.6.2", None)]


@documents("bisect repro.py --package mylib --repo mylib --good v1.0 --bad HEAD --keras 3.10")
def test_bisect_a_library_of_your_own(user, line):
    library = user.folder / "mylib"
    for number in (1, 2, 3):
        for name, text in package(code=f"VALUE = {number}").items():
            user.write(f"mylib/{name}", text)
        for words in (("init", "-q"), ("add", "."), ("commit", "-qm", f"Value {number}")):
            git(library, *words)
    git(library, "tag", "v1.0", "HEAD~2")
    user.write("repro.py", "import mylib\nassert mylib.VALUE == 1")
    assert_blames(user, enter(user, line), git(library, "rev-parse", "HEAD^"), release=None)


@documents("bisect nan --good 3.6.0 --bad 3.7.0")
def test_bisect_a_built_in_probe(reader, repo, line):
    assert_blames(reader, enter(reader, line), repo.commits["break"])


@documents("bisect nan --good 3.6.0 --bad 3.7.0 --hunks")
def test_bisect_down_to_hunks(reader, repo, line):
    printed = enter(reader, line)
    assert_blames(reader, printed, repo.commits["break"])
    assert set(re.findall(r"(?m)^\+\+\+ b/(.*)", printed)) == {"keras/src/value.py"}


def the_break_and_its_fix(repo):
    return [("broke", "3.7.0", repo.commits["break"]), ("fixed", "3.7.1", repo.commits["fix"])]


@documents("bisect nan")
def test_bisect_without_ends(reader, repo, line):
    enter(reader, line)
    assert sorted(blamed_in(reader.results)) == the_break_and_its_fix(repo)


@documents("diff 28d39c0^ 28d39c0 --probe nan,evaluate --tensorflow 2.18.0")
def test_diff_a_commit_with_its_parent(reader, repo, line):
    printed = enter(reader, line.replace("28d39c0", repo.commits["break"][:7]), code=1)
    assert has_row(printed, "nan", "broke", "pass", "fail")
    assert has_row(printed, "evaluate", "fixed", "fail", "pass")


@documents('diff "origin/$GITHUB_BASE_REF" . --repo .')
def test_diff_in_the_ci_of_a_fork(reader, repo, line):
    git(reader.folder, "clone", "-q", repo.folder, ".")
    reader.write("keras/src/value.py", "def value():\n    return 2\n")
    reader.environment["KERASECT_RESULTS"] = str(reader.folder.parent / "results")
    printed = enter(reader, line.replace("$GITHUB_BASE_REF", "master"), code=1)
    assert has_row(printed, "nan", "broke", "pass", "fail")


# A project's own tests


@documents(
    "bisect tests/test_model.py::test_the_saved_model_loads --good 3.6.0 --bad 3.7.0",
    "bisect tests/test_model.py::test_the_saved_model_loads --good 3.6.0 --bad 3.7.0"
    " --tensorflow 2.18.0",
)
def test_bisect_one_test(author, repo, line):
    assert_blames(author, enter(author, line), repo.commits["break"])


@documents("run --probe tests --keras 3.6,3.7")
def test_run_a_test_suite(author, line):
    author.write("tests/test_more.py", "import keras\ndef test_it(): assert keras.merged() == 1")
    assert "test_more.py::test_it" in enter(author, line)
    assert set(outcomes_in(author.results)) == {
        ("3.6.0", "pass"),
        ("3.7.1", "pass"),
        ("3.7.1", "fail"),
    }


@documents("diff 3.6.0 3.7.0 --probe tests")
def test_diff_a_test_suite(author, line):
    assert has_row(enter(author, line, code=1), "test_the_saved_model_loads", "broke")


@documents("upgrade --keras '>=3.5'")
def test_upgrade(author, line):
    before = (author.folder / "pyproject.toml").read_text()
    printed = enter(author, line)
    assert has_row(printed, "test_the_saved_model_loads", "pass", "fail", "pass")
    assert has_row(printed, "keras 3.6.0 -> 3.10.0")
    assert has_row(printed, "kerasect bisect", "--good 3.6.0 --bad 3.7.0")
    assert (author.folder / "pyproject.toml").read_text() == before


@documents("upgrade -- -m 'not slow'")
def test_upgrade_with_options_for_pytest(author, line):
    slow = """
        import keras, pytest

        @pytest.mark.slow
        def test_that_would_hold_keras_back():
            assert keras.merged() == 1
    """
    author.write("tests/test_slow.py", slow)
    printed = enter(author, line)
    assert has_row(printed, "keras 3.6.0 -> 3.10.0")
    assert "test_that_would_hold_keras_back" not in printed


# Running, merging and publishing


@documents("run --dry-run")
def test_a_dry_run(reader, line):
    printed = enter(reader, line)
    assert re.findall(r"keras\S+-tf\S+", printed) == ["keras3.6.0-tf2.18.0", "keras3.7.0-tf2.18.0"]
    assert records_in(reader.results) == []


@documents("run")
def test_the_default_suite(reader, line):
    printed = enter(reader, line)
    assert has_row(printed, "3.6.0", "pass")
    assert has_row(printed, "3.7.0", "fail")
    assert outcomes_in(reader.results) == [("3.6.0", "pass"), ("3.7.0", "fail")]


@documents("run --probe train.py --keras 3.16.0 --tensorflow 2.18.0 --allow-write results")
def test_a_script_writes_where_it_is_allowed_to(user, line):
    written = user.folder / "results" / "weights"
    written.parent.mkdir()
    user.write("train.py", f"import keras\nopen({str(written)!r}, 'w').write(keras.__version__)")
    enter(user, line.replace("3.16.0", "3.10.0"))
    assert written.read_text() == "3.10.0"


@documents("shell --keras 3.7.0 --tensorflow 2.18")
def test_a_shell(user, line):
    typed = "python -c 'import keras, tensorflow as tf; print(keras.__version__, tf.__version__)'"
    assert enter(user, line, stdin=typed, env={"SHELL": "/bin/sh"}) == "3.7.0 2.18.1\n"


@documents("doctor")
def test_doctor(user, line):
    printed = enter(user, line)
    assert re.search(r"(?m)^logical-cpu +ok", printed)
    assert re.search(r"(?m)^gpu +missing", printed)


@documents("run --suite full --shard 1/4 --results shard-1")
def test_a_shard(reader, line):
    enter(reader, line)
    assert outcomes_in(reader.folder / "shard-1") == [("3.7.0", "fail"), ("3.8.0", "pass")]
    assert len({record.tensorflow for record in records_in(reader.folder / "shard-1")}) == 1


@documents("merge shard-1 shard-2 shard-3 shard-4 --results all")
def test_merging_shards(user, line):
    for number in (1, 2, 3, 4):
        store_of(user.folder / f"shard-{number}", make_record(keras=f"3.{number}.0"))
    enter(user, line)
    assert outcomes_in(user.folder / "all") == [(f"3.{n}.0", "pass") for n in (1, 2, 3, 4)]


@documents("report")
def test_a_report_of_your_own_results(user, line):
    store_of(user.results, make_record(keras="3.99.1"))
    enter(user, line)
    assert "3.99.1" in (user.results / "report" / "index.html").read_text()


UPDATE = (
    "run --suite full --results new --baseline results --only-new",
    "merge results new --results joined --compact",
    "bisect-all joined --results commits",
    "merge commits --results joined --compact",
    "report --results joined --out report",
)
CHECKED.update(UPDATE)


def test_updating_the_published_results(reader, repo):
    measure, join, bisect_all, add_commits, report = UPDATE
    new, joined = reader.folder / "new", reader.folder / "joined"
    enter(reader, "run --suite full --keras 3.7.0 --results results")

    enter(reader, measure)
    assert outcomes_in(new) == [("3.8.0", "pass")] * 2
    enter(reader, join)
    assert outcomes_in(joined) == [("3.7.0", "fail")] * 2 + [("3.8.0", "pass")] * 2
    enter(reader, bisect_all)
    (fix,) = blamed_in(reader.folder / "commits")
    assert (fix[0], fix[2]) == ("fixed", repo.commits["fix"])
    enter(reader, add_commits)
    assert blamed_in(joined) == [fix]
    enter(reader, report)
    assert repo.commits["fix"] in (reader.folder / "report" / "index.html").read_text()


# Advice from the published results


@documents("pin --need list")
def test_the_words_for_needs(user, line):
    words = re.findall(r"(?m)^ +(\S+)", enter(user, line))
    assert {"strings", "clipping", "batch-norm"} <= set(words)


@documents("pin --backend jax")
def test_a_pin_for_jax(user, line):
    printed = enter(user, line)
    assert has_row(printed.partition("\n")[0], "jax==", "keras==")
    assert "KERAS_BACKEND=jax" in printed
    assert "tensorflow==" not in printed


@documents("pin --tensorflow 2.18")
def test_a_pin_that_keeps_tensorflow(user, line):
    assert set(re.findall(r"tensorflow==(\d+\.\d+)", enter(user, line))) == {"2.18"}


@documents("pin --near requirements.txt --format requirements")
def test_the_smallest_move_as_a_file(user, line):
    user.write("requirements.txt", "keras==3.6.0\ntensorflow==2.18.0")
    pins = [each for each in enter(user, line).splitlines() if not each.startswith("#")]
    assert sorted(pins) == ["keras==3.10.0", "tensorflow==2.18.0"]


# On a Dask cluster on loopback, and with a stand-in for nvidia-smi


def enter_on_a_cluster(reader, cluster, line):
    cluster.worker("only", threads=2)
    enter(reader, line.replace(SCHEDULER, cluster.address))
    assert list((cluster.folder / "only" / "environments").iterdir())  # The worker did the work.


@documents(f"run --suite full --scheduler {SCHEDULER}")
def test_a_suite_on_a_cluster(reader, site, line):  # noqa: F811
    enter_on_a_cluster(reader, site, line)
    assert outcomes_in(reader.results) == [("3.7.0", "fail")] * 2 + [("3.8.0", "pass")] * 2


@documents(f"bisect nan --scheduler {SCHEDULER}")
def test_a_bisection_on_a_cluster(reader, site, repo, line):  # noqa: F811
    enter_on_a_cluster(reader, site, line)
    assert sorted(blamed_in(reader.results)) == the_break_and_its_fix(repo)


GPU_SUITE = ("gpu-suite", "merge kerasect-gpu-results.zip")
CHECKED.update(GPU_SUITE)


@pytest.mark.usefixtures("gpu_host")
def test_the_gpu_suite_and_merging_its_file(reader):
    measure, merge = GPU_SUITE
    enter(reader, measure)
    theirs = reader.folder / "theirs"
    enter(reader, merge, env={"KERASECT_RESULTS": str(theirs)})
    assert outcomes_in(theirs) == [("3.10.0", "pass"), ("3.7.0", "fail")]
    assert {(record.devices, record.replicas) for record in records_in(theirs)} == {("gpu", 2)}


# On real packages, word for word


def on_real_packages(test):
    return pytest.mark.real(pytest.mark.xdist_group("real")(test))


@pytest.fixture
def newcomer(own_index, tmp_path):
    """Return a user with the real index, an empty folder, no results and no GPU."""
    (tmp_path / "work").mkdir()
    return User(tmp_path / "work", own_index | {"CUDA_VISIBLE_DEVICES": ""})


@on_real_packages
@documents("audit train.py --keras 3.16.0 --tensorflow 2.18.0")
def test_audit(newcomer, line):
    shutil.copy(CASES / "replicas/clipped_step.py", newcomer.folder / "train.py")
    printed = enter(newcomer, line, code=1)
    assert printed.startswith("differs")
    assert has_row(printed, "sequential/dense/kernel", "2", "1")
    assert "clipping" in printed


@on_real_packages
@documents("audit gate.py --against tf-keras --keras 3.16.0 --tensorflow 2.18.0")
def test_audit_against_keras_2(newcomer, line):
    shutil.copy(CASES / "training/gate.py", newcomer.folder)
    printed = enter(newcomer, line, code=1)
    assert "The layer gate (Activation with hard_sigmoid) is made at gate.py:9." in printed
    assert "Changed on purpose: hard_sigmoid" in printed


@on_real_packages
@pytest.mark.thorough
@documents("bisect fine_tune.py --measure training --good 3.15.1 --bad 3.16.0")
def test_bisecting_a_training(newcomer, line):
    """Without Keras's repository, the search ends between two nightly builds."""
    shutil.copy(CASES / "training/fine_tune.py", newcomer.folder)
    with Server(lambda *_: (404, "text/plain", b"")) as no_repository:
        printed = enter(newcomer, f"{line} --repo {no_repository.url}/keras", code=1)
    assert "trains otherwise: the output of norm" in printed


@on_real_packages
@documents("run --probe nan --keras 3.7.0 --tensorflow 2.18.0 --replicas 2")
def test_the_nan_fault(newcomer, line):
    assert has_row(enter(newcomer, line), "3.7.0", "2.18.0", "fail (loss is NaN)")


@on_real_packages
@pytest.mark.thorough
@documents("run --keras 3.7,3.10 --tensorflow 2.18.0 --probe nan")
def test_the_nan_fault_and_its_end(newcomer, line):
    printed = enter(newcomer, line)
    assert has_row(printed, "3.7.0", "2.18.0", "fail (loss is NaN)")
    assert has_row(printed, "3.10.0", "2.18.0", "pass")


@on_real_packages
@pytest.mark.thorough
@documents(
    "run --keras 3.16.0,3.16.0+repairs --tensorflow 2.18.0 --probe parity:clipnorm --replicas 2"
)
def test_a_fault_and_its_repair(newcomer, line):
    enter(newcomer, line)
    assert outcomes_in(newcomer.results) == [("3.16.0", "fail"), ("3.16.0+repairs", "pass")]


@on_real_packages
@pytest.mark.thorough
@documents("run --backend tensorflow,jax --keras 3.16.0 --probe parity:clipnorm --replicas 2")
def test_two_backends(newcomer, line):
    enter(newcomer, line)
    seen = {record.backend: record.outcome for record in records_in(newcomer.results)}
    assert seen == {"tensorflow": "fail", "jax": "pass"}


def save_a_model(user):
    """Leave a model.keras in the user's folder, saved by Keras 3.6.0."""
    code = f"""
        import keras
        model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(1)])
        model.save({str(user.folder / "model.keras")!r})
    """
    words = ("--allow-write", user.folder, "--results", user.folder.parent / "saving")
    assert user.probe(code, *words)["outcome"] == "pass"


@on_real_packages
@pytest.mark.thorough
@documents("run --probe model.keras --keras 3.6.0,3.16.0 --tensorflow 2.18.0")
def test_a_saved_model(newcomer, line):
    save_a_model(newcomer)
    printed = enter(newcomer, line)
    assert has_row(printed, "3.6.0", "pass", "difference")
    assert has_row(printed, "3.16.0", "pass", "difference")


@on_real_packages
@pytest.mark.thorough
@documents("upgrade --probe model.keras")
def test_upgrade_with_a_saved_model(newcomer, line):
    save_a_model(newcomer)
    newcomer.write("requirements.txt", "keras==3.15.1\ntensorflow==2.18.0")
    newcomer.write("tests/test_it.py", "def test_it(): import keras")
    printed = enter(newcomer, line)
    assert has_row(printed, "keras 3.15.1 -> 3.")
    tried = {(r.keras, r.outcome) for r in records_in(newcomer.results) if r.probe == "model.keras"}
    assert {("3.15.1", "pass"), ("3.16.0", "pass")} <= tried


@on_real_packages
@pytest.mark.thorough
@documents("pin --tensorflow 2.18 --verify")
def test_a_verified_pin(newcomer, line):
    first = enter(newcomer, line).partition("\n")[0]
    records = records_in(newcomer.results)
    assert {record.probe for record in records} >= {"nan", "evaluate", "sync", "metrics"}
    assert {record.outcome for record in records} == {"pass"}
    (tensorflow,) = {record.tensorflow for record in records}
    assert tensorflow.startswith("2.18.")
    assert f"tensorflow=={tensorflow}" in first


@on_real_packages
@pytest.mark.thorough
@documents("check .venv --live")
def test_a_live_check(newcomer, line):
    install = ["pip", "install", "--python", ".venv", "tensorflow-cpu==2.18.0", "keras==3.7.0"]
    for words in (["venv", "--python", sys.executable], install):
        subprocess.run([find_uv_bin(), "-q", *words], cwd=newcomer.folder, check=True)
    assert "NaN" in enter(newcomer, line, code=1)
    seen = {record.probe_label: record.outcome for record in records_in(newcomer.results)}
    assert (seen["nan"], seen["evaluate"]) == ("fail", "pass")


def test_the_readmes_findings_are_those_of_the_published_results():
    records = Store(ROOT / "results", pytest.fail).records
    first = {"nan", "evaluate", "sync", "metrics", "addn"}
    states, pairs = {}, set()
    for r in records:
        plain = r.api == "keras" and r.backend == "tensorflow" and re.fullmatch(r"3[.\d]+", r.keras)
        ran = r.outcome != "unresolvable" and not r.forced and r.replicas == 2
        if plain and ran and r.probe_label in first:
            states.setdefault((r.keras, r.probe), set()).add(r.state)
            pairs.add((r.keras, r.tensorflow))
    assert {len(each) for each in states.values()} == {1}  # TensorFlow made no difference.
    assert len(pairs) >= int(re.search(r"all (\d+) pairs", MANUAL)[1])
    wrong = {k for (k, probe), s in states.items() if probe != "addn" and s != {("pass", None)}}
    assert wrong == {keras for keras, _ in states if int(keras.split(".")[1]) < 10}


def test_the_python_example_that_reads_results(monkeypatch, capsys):
    monkeypatch.chdir(ROOT)
    code = re.search(r"(?s)```python\n(frame = kerasect.load_results.*?)```", MANUAL)[1]
    exec(code, {"kerasect": kerasect})
    assert f"# {capsys.readouterr().out}" == code[code.rindex("# ") :]


@on_real_packages
@pytest.mark.thorough
@documents(
    "reduce digits.py --good 3.6.0 --bad 3.7.0",
    "reduce digits.py --good 3.6.0 --bad 3.7.0 --test",
)
def test_reduce(newcomer, line):
    shutil.copy(ROOT / "benchmarks/long_scripts/digits.py", newcomer.folder)
    printed = enter(newcomer, line)
    assert "8 statements, down from 70" in printed
    assert "3.7.0: ValueError: creating distributed tf.Variable" in printed
    (written,) = newcomer.folder.glob("digits_reduced*.py")
    assert ("testing.TestCase" in written.read_text()) == line.endswith("--test")


@on_real_packages
@pytest.mark.thorough
@documents("explore --keras 3.16.0 --tensorflow 2.18.0 --models 10")
def test_explore(newcomer, line):
    findings = json.loads(enter(newcomer, f"{line} --json", code=1))["findings"]
    assert {"unreduced-loss", "shared-noise"} <= {each["known"] for each in findings}
    (script,) = (each["script"] for each in findings if each["known"] == "unreduced-loss")
    run = f"run --probe {script} --keras 3.16.0,3.16.0+repairs --tensorflow 2.18.0 --json"
    records = newcomer(*run.split()).records
    outcomes = {record["keras"]: record["outcome"] for record in records}
    assert outcomes == {"3.16.0": "fail", "3.16.0+repairs": "pass"}
