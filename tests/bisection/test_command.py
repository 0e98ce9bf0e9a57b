import hashlib
import socket
import subprocess

import pytest

from tests.conftest import asserts, eventually
from tests.fakes.history import git


def bisect(user, code, *words, env=None):
    done = user("bisect", user.write("p.py", code), "--json", *words, env=env)
    assert done.code == int(done.json["status"] != "found"), done.err
    return done.json


def commits(result):
    return [change["commit"] for change in result["changes"]]


def test_with_no_ends_it_tells_the_whole_story(user, repo):
    result = bisect(user, asserts("value"))
    broke, fixed = result["changes"]
    assert commits(result) == [repo.commits["break"], repo.commits["fix"]]
    assert (broke["release"], broke["pull_request"], broke["after"]["signature"]) == (
        "3.7.0",
        123,
        "AssertionError: wrong value",
    )
    assert (fixed["release"], fixed["relations"]) == (
        "3.7.1",
        {repo.commits["backport"]: "backport"},
    )
    assert result["held"]["python"]
    assert "ask for other versions" in result["notes"][0]
    assert "&lt;b>value" in result["comment"]
    assert bisect(user, asserts("value"))["runs"] == 0


@pytest.mark.parametrize(
    ("ends", "name"),
    [
        (("--good", "3.5.0", "--bad", "3.7.0"), "break"),
        (("--good", "3.7.0", "--bad", "v3.6"), "break"),
        (("--good", "3.8.0", "--bad", "3.7.0"), "fix"),
        (("--good", "3.7.1", "--bad", "3.7.0"), "backport"),
        (("--good", "master", "--bad", "pr:7"), "fix"),
        (("--good", "2024-01-10", "--bad", "3.7.0"), "break"),
        (("--good", "nightly", "--bad", "3.7.0"), "fix"),
        (("--good", "side", "--bad", "3.7.0"), "break"),
        (("--bad", "3.7.0"), "break"),
        (("--good", "3.5.0"), "break"),
    ],
)
def test_ends_of_every_kind_in_either_order(user, repo, ends, name):
    result = bisect(user, asserts("value"), "--tensorflow", "2.18.0", *ends)
    assert (result["status"], commits(result)) == ("found", [repo.commits[name]])


def test_it_looks_inside_a_merge(user, repo):
    assert commits(bisect(user, asserts("merged"), "--good", "3.6.0", "--bad", "3.7.0")) == [
        repo.commits["on the side"]
    ]


@pytest.mark.parametrize("jobs", ["1", "2"])
def test_it_names_the_landing_lasting_changes(user, repo, jobs):
    (change,) = bisect(user, asserts("relanded"), "--good", "3.5.0", "--bad", "3.6.0", "-j", jobs)[
        "changes"
    ]
    assert change["commit"] == repo.commits["reland"]
    assert change["relations"] == {
        repo.commits["landing"]: "earlier landing",
        repo.commits["rollback"]: "rollback",
    }


def test_the_commit_that_lifts_a_cover_is_never_blamed(user, repo):
    result = bisect(user, asserts("covered"), "--good", "3.7.0", "--bad", "3.8.0")
    assert (result["status"], commits(result)) == ("range", [repo.commits["cover"], None])
    hidden = result["changes"][1]
    assert hidden["uncovered_by"] == hidden["candidates"][-1] == repo.commits["uncover"]
    assert hidden["candidates"][0] == repo.commits["cover"]
    assert "Uncovered here; the cause lies in" in hidden["notes"][0]


def test_an_untestable_stretch_gives_a_range(user, repo):
    result = bisect(user, asserts("unseen"), "--good", "3.8.0", "--bad", "3.10.0")
    assert (result["status"], commits(result)) == ("range", [None])
    assert result["changes"][0]["candidates"] == [
        repo.commits[n] for n in ("stop importing", "unseen", "import again")
    ]


def test_an_unreleased_change_gets_the_dependencies_that_it_declares(user, repo):
    (change,) = bisect(user, asserts("unreleased"), "--good", "3.10.0")["changes"]
    assert (change["commit"], change["release"], change["after"]["signature"]) == (
        repo.commits["unreleased"],
        None,
        "AssertionError: wrong unreleased",
    )


@pytest.mark.parametrize(
    ("action", "outcome"), [("os.abort()", "crash"), ("time.sleep(60)", "hang")]
)
def test_crashes_and_hangs_can_be_bisected(user, repo, action, outcome):
    code = f"import keras, os, time\nif keras.value() != 1: {action}"
    (change,) = bisect(user, code, "--good", "3.6.0", "--bad", "3.7.0", "--timeout", "0.7")[
        "changes"
    ]
    assert (change["commit"], change["after"]["outcome"]) == (repo.commits["break"], outcome)


def test_broken_can_be_bisected_when_an_end_shows_it(user, repo):
    result = bisect(
        user, "pass", "--good", "3.8.0", "--bad", repo.commits["unseen"], "--tensorflow", "2.18.0"
    )
    assert commits(result) == [repo.commits["stop importing"]]


def sometimes(tmp_path, condition):
    """Fails in a seeded half of the runs in which `condition` holds."""
    return f"""
        import keras, random
        with open("{tmp_path}/runs", "ab") as runs:
            runs.write(b".")
            unlucky = random.Random(runs.tell()).random() < 0.5
        assert not ({condition} and unlucky)
    """


@pytest.mark.parametrize("told", [(), ("--flaky",)])
def test_a_flaky_fault_is_noticed_and_found(user, repo, tmp_path, told):
    result = bisect(
        user,
        sometimes(tmp_path, "keras.value() == 2"),
        "--good",
        "3.6.0",
        "--bad",
        "3.7.0",
        "-j",
        "1",
        *told,
        "--allow-write",
        tmp_path,
    )
    assert commits(result) == [repo.commits["break"]]
    assert result["changes"][0]["confidence"] >= 0.99
    assert "flaky" in result["notes"][-1]


def test_a_fault_that_is_flaky_everywhere_or_capped_is_inconclusive(user, tmp_path):
    ends = ("--good", "3.6.0", "--bad", "3.7.0", "-j", "1", "--allow-write", tmp_path)
    everywhere = bisect(user, sometimes(tmp_path, "True"), *ends)
    capped = bisect(
        user, sometimes(tmp_path, "keras.value() == 2"), *ends, "--flaky", "--max-runs", "2"
    )
    assert [everywhere["status"], capped["status"]] == ["inconclusive"] * 2
    assert not any(commits(everywhere) + commits(capped))
    assert "broke it" not in everywhere["comment"] + capped["comment"]
    assert "raise --max-runs" in capped["changes"][0]["notes"][0]


def test_ends_that_agree_give_no_change_and_point_at_what_lies_between(user):
    result = bisect(user, asserts("value"), "--good", "3.6.0", "--bad", "3.8.0")
    assert result["status"] == "no-change"
    assert "3.7.0 failed: add --all" in result["notes"][-1]


def test_an_interrupted_bisection_resumes(user, repo, tmp_path):
    code = f"import time\nopen('{tmp_path}/runs', 'a').write('.')\ntime.sleep(0.1)\n" + asserts(
        "value"
    )
    ends = (
        "--good",
        "3.6.0",
        "--bad",
        "3.7.0",
        "-j",
        "1",
        "--tensorflow",
        "2.18.0",
        "--allow-write",
        tmp_path,
    )
    whole = bisect(user, code, *ends, "--results", "elsewhere")["runs"]
    harness = user.start("bisect", "p.py", *ends, stderr=subprocess.DEVNULL)
    eventually(lambda: (tmp_path / "runs").stat().st_size >= whole + 7)
    harness.kill()
    harness.wait()
    resumed = bisect(user, code, *ends)
    assert commits(resumed) == [repo.commits["break"]]
    assert resumed["runs"] <= whole - 5


def test_the_repository_is_never_modified(user, repo, tmp_path):
    git(tmp_path, "clone", "-q", str(repo.folder), "dirty")
    git(tmp_path, "clone", "-q", "--bare", str(repo.folder), "bare.git")
    (tmp_path / "dirty/keras/src/value.py").write_text("unsaved work")

    def snapshot(folder):
        return {p: hashlib.sha1(p.read_bytes()).digest() for p in folder.rglob("*") if p.is_file()}

    for folder in (tmp_path / "dirty", tmp_path / "bare.git"):
        before = snapshot(folder)
        result = bisect(
            user, asserts("value"), "--good", "3.6.0", "--bad", "3.7.0", "--hunks", "--repo", folder
        )
        assert commits(result) == [repo.commits["break"]]
        assert [hunk["file"] for hunk in result["changes"][0]["hunks"]] == ["keras/src/value.py"]
        assert snapshot(folder) == before


def redirect_github(user, target):
    del user.environment["KERASECT_REPO"]
    return {
        "GIT_CONFIG_COUNT": "1",
        "GIT_CONFIG_KEY_0": f"url.{target}.insteadOf",
        "GIT_CONFIG_VALUE_0": "https://github.com/keras-team/keras",
    }


def test_by_default_keras_is_cloned_into_the_cache(new_user, repo, tmp_path):
    result = bisect(
        new_user,
        asserts("value"),
        "--good",
        "3.6.0",
        "--bad",
        "3.7.0",
        env=redirect_github(new_user, repo.folder),
    )
    assert commits(result) == [repo.commits["break"]]
    assert list(tmp_path.glob("cache/repositories/*/files/HEAD"))


def test_with_no_repository_in_reach_nightlies_give_a_window(new_user, repo):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        env = redirect_github(new_user, f"http://127.0.0.1:{unused.getsockname()[1]}/keras")
        result = bisect(new_user, asserts("value"), "--good", "3.6.0", "--bad", "3.7.0", env=env)
    (change,) = result["changes"]
    day = git(
        repo.folder, "log", "-1", "--format=%cd", "--date=format:%Y%m%d", repo.commits["break"]
    )
    earlier, later = (name.partition(".dev")[2][:8] for name in change["candidates"])
    assert (result["status"], change["release"]) == ("range", "3.7.0")
    assert earlier < day <= later <= str(int(earlier) + 2)
    assert "/compare/master@" in change["link"]


def test_other_packages_are_bisected_to_the_release(user):
    numpy = bisect(
        user,
        "pass",
        "--package",
        "numpy",
        "--tensorflow",
        "2.14.0",
        "--good",
        "1.26.4",
        "--bad",
        "2.0.2",
    )
    assert [(c["release"], c["after"]["outcome"]) for c in numpy["changes"]] == [
        ("2.0.0", "broken")
    ]
    code = "import tensorflow as tf\nassert tf.__version__ < '2.18.1'"
    tensorflow = bisect(
        user, code, "--package", "tensorflow", "--good", "2.17.1", "--bad", "2.19.0"
    )
    assert (tensorflow["status"], tensorflow["changes"][0]["release"]) == ("found", "2.18.1")


def test_what_has_to_move_with_the_package_is_listed(user):
    code = "import tensorflow as tf\nassert tf.__version__ < '2.17'"
    (change,) = bisect(
        user, code, "--package", "tensorflow", "--good", "2.14.0", "--bad", "2.18.0"
    )["changes"]
    assert (change["release"], change["moved"]) == ("2.17.1", {"keras": ["2.14.0", "3.10.0"]})


@pytest.mark.parametrize(
    ("code", "words"),
    [
        (
            (
                "import keras, time\nprint('took', time.time(), keras.__version__)\n"
                "print('loss', [0, 0.5, float('nan')][keras.value()])"
            ),
            (),
        ),
        ("import keras, os\nprint(os.urandom(8).hex(), object())\nprint(keras.value() / 3)", ()),
        (
            (
                "import keras\ntry:\n    1 / (keras.value() - 2)\n"
                "    print('fine')\nexcept Exception as e:\n    print('oops', "
                "e)"
            ),
            (),
        ),
        ("import keras\nprint('got', keras.value())", ("--fail-if", "got 2")),
        ("import keras\nprint('got', keras.value())", ("--pass-if", "got 1")),
    ],
)
def test_a_script_without_an_assert_is_judged_by_what_it_prints(user, repo, code, words):
    result = bisect(user, code, "--good", "3.6.0", "--bad", "3.7.0", *words)
    assert commits(result) == [repo.commits["break"]]
    assert bool(words) != ("this difference is followed" in "".join(result["notes"]))


def test_when_nothing_stable_differs_it_says_so(user):
    code = (
        "import keras, os\n"
        "print(keras.__version__, keras.__file__, int.from_bytes(os.urandom(2)) "
        "/ 7)"
    )
    result = bisect(user, code, "--good", "3.6.0", "--bad", "3.7.0")
    assert result["status"] == "no-change"
    assert "Nothing stable differs" in result["notes"][1]


def test_two_environments_lead_to_the_package_and_then_the_commit(user, repo):
    ends = (
        "--good",
        user.write(
            "old.txt", "tensorflow==2.18.0\nkeras==3.6.0\nnumpy==1.26.4\nhelper==1.0\nunlisted==1\n"
        ),
    )
    ends += (
        "--bad",
        user.write("new.txt", "tensorflow-cpu==2.18.0\nKeras==3.7.0\nnumpy==2.0.2\nhelper==2.0\n"),
    )
    alone = bisect(user, asserts("value"), *ends)
    assert (commits(alone), alone["held"]["numpy"]) == ([repo.commits["break"]], "1.26.4")
    together = bisect(
        user, "import keras, helper\nassert keras.value() == 1 or helper.__version__ < '1.2'", *ends
    )
    assert [(c["package"], c["release"]) for c in together["changes"]] == [
        ("helper", "1.2"),
        ("keras", "3.7.0"),
    ]


def test_diff_shows_fixes_and_breaks_of_commits_trees_and_patches(user, repo, tmp_path):
    probes = [
        word
        for name in ("value", "covered")
        for word in ("--probe", user.write(f"{name}.py", asserts(name)))
    ]
    done = user("diff", "3.7.0", repo.commits["uncover"], *probes, "--json")
    assert (done.code, done.json["fixed"], done.json["broke"]) == (1, ["value"], ["covered"])

    git(tmp_path, "clone", "-q", "-b", "v3.7.0", str(repo.folder), "tree")
    (tmp_path / "tree/keras/src/value.py").write_text("def value():\n    return 1\n")
    user.write("fix.patch", git(tmp_path / "tree", "diff").replace("\n", "\r\n"))
    for after in ((tmp_path / "tree",), ("3.7.0+fix.patch",), ("pr:7", "--patch", "fix.patch")):
        done = user("diff", "3.7.0", *after, *probes, "--json")
        assert (done.code, done.json["fixed"], done.json["broke"]) == (0, ["value"], [])
    assert "does not apply" in user("diff", "3.6.0", "3.6.0+fix.patch").err


@pytest.mark.parametrize(
    ("code", "words", "said"),
    [
        ("pass", ("--good", "3.6.9"), "no release 3.6.9"),
        ("pass", ("--good", "deadbeef"), "no commit, tag, branch"),
        ("pass", ("--good", "3.6.0", "--bad", "v3.6"), "are both 3.6.0"),
        ("pass", ("--repo", "."), "not a git repository"),
        ("pass", ("--repo", "shallow"), "shallow clone"),
        ("def f(:", (), "line 1: syntax error"),
        ("import little_known", ("--good", "3.6.0", "--bad", "3.7.0"), "--with little-known"),
    ],
)
def test_bad_input_gets_a_clear_message_before_any_search(user, repo, code, words, said):
    git(user.folder, "clone", "-q", "--depth", "1", repo.folder.as_uri(), "shallow")
    done = user("bisect", user.write("p.py", code), *words)
    assert (done.code, done.out) == (2, "")
    assert said in done.err


@pytest.mark.parametrize(
    ("feature", "good", "bad", "release"),
    [("value", "3.6.0", "break", "3.7.0"), ("covered", "3.7.0", "cover", None)],
)
def test_a_release_past_the_ends_is_named_only_if_it_shows_the_change(
    user, repo, feature, good, bad, release
):
    result = bisect(user, asserts(feature), "--good", good, "--bad", repo.commits[bad])
    assert [(c["commit"], c["release"]) for c in result["changes"]] == [
        (repo.commits[bad], release)
    ]
