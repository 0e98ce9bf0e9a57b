from pathlib import Path

import pytest

import kerasect
from kerasect.api import advice, run
from kerasect.model.record import RULES
from tests.conftest import make_record, store_of

CASES = Path(__file__).parents[1] / "cases" / "pin-files"
GOOD = "keras==3.10.0\ntensorflow==2.18.0\n"


@pytest.mark.parametrize("path", sorted(CASES.iterdir()), ids=lambda path: path.name)
def test_every_case(user, path):
    found = user("check", path, "--json").json
    expected = ("unknown", None) if path.name == "one_marker.txt" else ("affected", "3.7.0")
    assert (found["status"], found["versions"]["keras"]) == expected
    assert found["versions"]["tensorflow"] == "2.18.0"


def test_each_alternative_is_shown(user):
    assert user("check", CASES / "two_extras").out.splitlines()[1:3] == [
        "  extra new: keras==3.10.0, tensorflow==2.18.0 is ok",
        "  extra old: keras==3.7.0, tensorflow==2.18.0 is affected (nan, sync, metrics)",
    ]


@pytest.mark.parametrize(
    ("text", "status", "note"),
    [
        (f"{GOOD}-c https://example.invalid/c.txt", "ok", "was not fetched"),
        ("keras==3.10.0\ntensorflow\n-c https://example.invalid/c.txt", "unknown", "not fetched"),
        (f"{GOOD}-r gone.txt", "unknown", "gone.txt was not found"),
        (f"{GOOD}numpy==2.0.2keras==3.7.0", "unknown", "could pin Keras"),
        (f"{GOOD}numpy=>2", "ok", "Skipped"),
        ("keras==3.10.0\ntensorflow @ file:///work", "unknown", "its release is unknown"),
        ("keras==${KERAS}\ntensorflow==2.18.0", "unknown", "a variable"),
        (f"{GOOD}git+https://example.invalid/me/keras.git@fix/nan", "unknown", "an address"),
        (GOOD.replace("\n", "; os_name == 'nt'\n"), "ok", "only for: Windows"),
    ],
)
def test_no_ok_is_bare_when_something_was_not_read(user, text, status, note):
    found = user("check", user.write("r.txt", text), "--json").json
    assert (found["status"], note in " ".join(found["notes"])) == (status, True)


def test_the_files_ranges_are_kept_or_named(user):
    file = user.write("r.txt", "keras==3.9.2\ntensorflow>=2.17,<2.18")
    way = user("check", file, "--json").json["way_out"]
    assert (way["keras"], way["tensorflow"], way["widen"]) == ("3.10.0", "2.17.1", [])
    file = user.write("r.txt", "keras>=3.7,<3.10\ntensorflow==2.18.0")
    for words in (("check", file), ("pin", "--near", file)):
        said = user(*words).out
        assert "keras==3.10.0" in said and "widen keras<3.10,>=3.7" in said


@pytest.mark.parametrize("need", ["my_test", "my_test.py", "tests/my_test.py"])
def test_the_users_own_results_meet_a_need(user, need):
    own = {
        "probe": "my_test",
        "built_in": False,
        "replicas": 1,
        "custom": "packages",
        "rules": RULES,
    }
    store_of(
        user.results,
        make_record(keras="3.10.0", **own),
        make_record(keras="3.16.0", outcome="fail", **own),
    )
    (choice,) = user("pin", "--need", f"{need},nan", "--json").json["choices"]
    assert (choice["keras"], "other packages" in choice["why"]) == ("3.10.0", True)
    for text, status in ((GOOD, "ok"), (GOOD.replace("3.10", "3.16"), "affected")):
        assert (
            user("check", user.write("r.txt", text), "--need", need, "--json").json["status"]
            == status
        )


def test_a_test_is_named_by_the_end_of_its_node_id(user):
    own = {
        "probe": "tests/test_a.py::test_fit[2]",
        "built_in": False,
        "replicas": 1,
        "rules": RULES,
    }
    store_of(user.results, make_record(keras="3.10.0", custom="packages", **own))
    for need in ("test_fit", "test_a.py::test_fit[2]", own["probe"]):
        assert user("pin", "--need", need, "--json").json["choices"][0]["passes"] == [own["probe"]]


def test_live_says_what_it_does_before_it_starts(user, monkeypatch):
    def stop(*words):
        raise kerasect.Error("stopped")

    monkeypatch.setattr(advice, "_installed", lambda *_: advice.pin_files.read(CASES / "r.txt"))
    monkeypatch.setattr(run, "measure_needs", stop)
    user.write("env/bin/python", "")
    said = user("check", "env", "--live", "--need", "nan").err.splitlines()
    assert (said[0], said[1].startswith("Running nan with")) == ("Reading env", True)
