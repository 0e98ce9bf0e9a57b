"""From a report as it was posted to an answer that is not wrong."""

import shlex

import pytest

from kerasect.bisection import wordings
from kerasect.bisection.criteria import ByOutcome
from kerasect.bisection.draft import DraftChange
from kerasect.model.point import Commit
from tests.conftest import CASES, User, asserts, make_record
from tests.fakes import history, index

ENDS = ("--good", "3.6.0", "--bad", "3.7.0")
RAISES = "import keras\nif keras.value() == 2:\n    raise ValueError('the value is far too large')"


def bisect(user, text, *words, name="p.py"):
    return user("bisect", user.write(name, text), *words, "--tensorflow", "2.18.0", "--json")


def report(code, error):
    return f"```python\n{code}\n```\nIt ends with:\n```\n{error}\n```"


def test_the_answer_is_short_and_ends_with_the_command_that_reduces_it(user, repo):
    user.write("p.md", "```\nassert keras.value() == 1\n```")
    done = user("bisect", "p.md", "--good", "3.8.0", "--bad", "3.7.0", "--tensorflow", "2.18.0")
    lines, fix = done.out.splitlines(), repo.commits["fix"]
    assert lines[0] == f"p: {fix[:10]} fixed it in 3.7.1"
    assert len(lines) <= 12
    assert "added: import keras" in done.out
    assert "only 1 replica" not in done.out + user.stored_text()
    parent = history.git(repo.folder, "rev-parse", f"{fix}^")
    words = ["p.md", "--good", fix[:10], "--bad", parent[:10], "--tensorflow", "2.18.0"]
    assert shlex.split(lines[-1]) == ["Next:", "kerasect", "reduce", *words]
    (comment,) = user.results.glob("comments/*.md")
    assert f": {comment.relative_to(user.folder)}\n" in done.out
    assert "<summary>The script" in comment.read_text()


def test_another_failure_is_no_fix(user, repo):
    code = "import keras\n{}[0] if keras.value() == 1 else 1 / 0"
    result = bisect(user, code, "--good", "3.7.0", "--bad", "3.6.0").json
    (change,) = result["changes"]
    assert (change["commit"], change["verb"]) == (repo.commits["break"], "changed")
    assert all(each in result["comment"] for each in ("symptom", "KeyError", "ZeroDivisionError"))


@pytest.mark.parametrize("stop", ["keras.not_there_yet", "{}[0]"])
def test_a_good_end_that_stops_before_the_point_is_not_searched_from(user, stop):
    code = f"import keras\nif keras.value() == 1: {stop}\nassert False"
    result = bisect(user, code, *ENDS).json
    assert (result["status"], result["changes"], result["runs"]) == ("inconclusive", [], 2)
    assert result["notes"][0].startswith(
        "3.6.0 is not a good end: the script stops there at line 2"
    )
    assert result["next"].startswith("kerasect bisect p.py --tensorflow 2.18.0 --bad 3.7.0")


def test_a_script_that_runs_nowhere_is_tried_on_three_releases(user):
    result = bisect(user, "import keras\nkeras.value()\nprint(rows, labels)").json
    assert (result["status"], result["runs"]) == ("inconclusive", 3)
    assert "`rows`, `labels`" in result["notes"][-1]


def test_another_error_than_the_reported_one_is_pointed_out_before_any_search(user, repo):
    text = report(RAISES, "TypeError: a tensor cannot be used as a key")
    done = bisect(user, text, *ENDS, name="p.md")
    assert done.json["changes"][0]["commit"] == repo.commits["break"]
    assert "on 3.7.0: ValueError" in done.json["notes"][0]
    assert "searching" not in done.err.partition("another error")[0]
    for ends in (ENDS, ()):
        result = bisect(
            user, report("import keras\n{}[0]", "TypeError: no"), *ends, name="q.md"
        ).json
        assert (result["status"], result["changes"]) == ("inconclusive", [])
        assert "reported: TypeError: no\n" in result["notes"][0]


@pytest.mark.thorough
def test_of_several_errors_the_reported_one_is_followed(user, repo):
    code = f"{RAISES}\nassert keras.unreleased() == 1"
    result = bisect(user, report(code, "ValueError: The value is too large."), name="p.md").json
    assert [each["commit"] for each in result["changes"]] == [
        repo.commits["break"],
        repo.commits["fix"],
    ]


@pytest.mark.thorough
def test_without_ends_no_printed_value_is_assumed_to_be_right(user):
    result = bisect(user, "```\nprint('size', keras.merged())\n```", name="p.md").json
    assert [each["verb"] for each in result["changes"]] == ["changed"]
    assert "changed what it prints" in result["comment"]
    assert "may be about something else" in result["comment"]
    assert (result["status"], result["next"]) == ("inconclusive", None)


@pytest.mark.thorough
def test_a_closing_value_is_followed_and_a_silent_script_proves_nothing(user, repo):
    result = bisect(user, "```\nkeras.merged()\n```\nIt should be 1.", name="p.md").json
    assert (result["status"], result["changes"][0]["commit"]) == (
        "found",
        repo.commits["on the side"],
    )
    silent = bisect(user, "import keras\nkeras.merged()").json
    assert (silent["status"], "prints nothing" in silent["notes"][0]) == ("no-change", True)
    steady = bisect(user, "import keras\nprint(())").json
    assert (steady["status"], steady["notes"][0].endswith("\n  ()")) == ("no-change", True)


@pytest.mark.thorough
def test_adding_what_the_script_calls_is_no_fix(user, repo):
    code = "import keras\nif keras.merged() == 1: keras.not_there_yet"
    (change,) = bisect(user, code).json["changes"]
    assert (change["commit"], change["verb"]) == (repo.commits["on the side"], "changed")


def test_a_report_without_code_gets_the_known_fault_and_no_run(user):
    done = user("bisect", CASES / "reports/words_only_nan.md")
    assert done.err.splitlines()[-1] == "Next: kerasect bisect nan --good 3.6.0 --bad 3.7.0"
    assert (done.code, user.results.exists()) == (2, False)


def test_diff_takes_tf_keras_as_a_side_and_shows_costs_when_asked(user):
    user.write("p.py", "import keras\nassert keras.__name__ == 'tf_keras'")
    words = ("diff", "tf-keras", "3.6.0", "--probe", "p.py", "--tensorflow", "2.18.0")
    done = user(*words)
    assert (done.code, done.out.splitlines()[0]) == (1, "From tf-keras to 3.6.0: p broke.")
    assert "memory" not in done.out
    assert "memory" in user(*words, "--timings").out


def raised(message, place=None, line=2):
    at = place and f"ValueError in keras.{place}"
    return make_record(outcome="fail", signature=message, raised_at=at, position=[line])


FIRST = raised("ValueError: the mask has too many steps", "a:f")


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        (FIRST, raised("ValueError: bad length", "a:f"), True),
        (FIRST, raised("ValueError: this mask has too many time steps", "b:g"), True),
        (FIRST, raised("TypeError: the mask has too many steps"), True),
        (FIRST, raised("ValueError: bad length", "b:g"), False),
        (FIRST, raised("ValueError: bad length", "a:f", line=3), False),
        (raised("TypeError: 'int' has no len"), raised("TypeError: 'Tensor' has no len"), False),
    ],
)
def test_an_error_stays_the_same_in_other_words_or_from_another_place(one, other, same):
    criterion = ByOutcome("keras")
    assert (criterion.state(one) == criterion.state(other)) == same


@pytest.mark.parametrize("is_a_fix", [False, True])
def test_a_commit_that_rewords_an_error_is_only_a_note(is_a_fix):
    runs = [make_record(), FIRST, raised("ValueError: bad length", "a:f")][:: -1 if is_a_fix else 1]
    states, points = [ByOutcome().state(run) for run in runs], list(map(Commit, "abc"))
    changes = [
        DraftChange("keras", *states[at : at + 2], *points[at : at + 2], tuple(runs[at : at + 2]))
        for at in (0, 1)
    ]
    (change,) = wordings.fold(changes)
    assert (change.first.name, change.before, change.after) == ("bc"[is_a_fix], *states[::2])
    assert "reworded" in change.notes[0]


class WithTensorFlows(history.History):
    """`value` is right on Keras 2 and from 3.6.0. `merged` is wrong on 3.7.0 alone."""

    def _tell(self):
        self.set("rewrite", value="2")
        for version, keras in (("2.14.0", "<3"), ("2.17.1", ">=3")):
            self._tensorflow(version, keras, "3.5.0")
        self.set("fix", value="1")
        self._tensorflow("2.18.0", ">=3", "3.6.0")
        self.set("break", merged="2")
        self._tensorflow("2.19.0", ">=3", "3.7.0")
        self.set("mend", merged="1")
        self.set("late break", unseen="2")
        self.release("3.8.0")

    def _tensorflow(self, version, needs, keras):
        if keras != self._version:
            self.release(keras)
        files = {"tensorflow/__init__.py": index.TENSORFLOW.replace("VERSION", version)}
        self.index.add(
            "tensorflow-cpu", version, files, [f"keras{needs}", "numpy<2"], date=self._day
        )
        self.index.add("tensorflow", version, files, [f"keras{needs}", "numpy<2"], date=self._day)


@pytest.fixture(scope="module")
def dated(surroundings, tmp_path_factory):
    packages = index.with_tensorflow(index.Index())
    del packages.listings["tensorflow"], packages.listings["tensorflow-cpu"]
    made = WithTensorFlows(tmp_path_factory.mktemp("keras"), packages)
    folder = tmp_path_factory.mktemp("dated")
    with packages.serve() as server:
        own = {"UV_DEFAULT_INDEX": f"{server.url}/simple", "KERASECT_REPO": str(made.folder)}
        own |= {name: str(folder / name) for name in ("KERASECT_CACHE", "UV_CACHE_DIR")}
        yield User(folder, surroundings | own), made.commits


@pytest.mark.parametrize(
    ("feature", "good", "bad", "found"),
    [
        ("value", "2.14.0", "2.17.1", [("broke", None), ("fixed", "fix")]),
        pytest.param(
            "merged", "2.18.0", "2.19.0", [("broke", "break")], marks=pytest.mark.thorough
        ),
        pytest.param(
            "unseen", "2.18.0", "2.19.0", [("broke", "late break")], marks=pytest.mark.thorough
        ),
    ],
)
def test_tensorflow_gets_the_keras_of_its_time_and_the_search_goes_on_in_keras(
    dated, feature, good, bad, found
):
    user, commits = dated
    ends = ("--package", "tensorflow", "--good", good, "--bad", bad)
    result = user("bisect", user.write("p.py", asserts(feature)), *ends, "--json").json
    assert [(each["verb"], each["commit"]) for each in result["changes"]] == [
        (verb, commits.get(name)) for verb, name in found
    ]
    assert "The cause is in Keras" in result["comment"]
