"""`audit` on real TensorFlow. The slower cases are for `nox -s thorough`."""

import shutil

import pytest

from tests.conftest import CASES

pytestmark = [pytest.mark.real, pytest.mark.xdist_group("real")]
ON = ("--tensorflow", "2.18.0", "--devices", "logical-cpu", "--json")
FROM_KERAS_2 = "--keras 3.16.0 --against tf-keras"
SLOW = pytest.mark.thorough


def audit(real, script, words):
    flags, _, arguments = words.partition(" -- ")
    done = real("audit", CASES / f"{script}.py", *ON, *flags.split(), "--", *arguments.split())
    assert done.code == int(done.json["status"] != "same")
    return done.json


@pytest.mark.parametrize(
    ("script", "words", "fault", "first"),
    [
        ("training/sweep", "--keras 3.16.0", "clipping", {"fit": 2}),
        pytest.param("training/two_fits", "--keras 3.16.0", "clipping", {"fit": 2}, marks=SLOW),
        ("training/positions", "--keras 3.16.0+repairs", "repeated-indices", {"layer": "places"}),
        ("replicas/accumulated_step", "--keras 3.16.0", "accumulation", {"kind": "raises"}),
        pytest.param(
            "training/large_tables", "--keras 3.16.0", "clipping", {"step": 1}, marks=SLOW
        ),
        pytest.param(
            "training/predicts",
            "--keras 3.16.0",
            "predict-on-batch",
            {"one": 4, "several": 8},
            marks=SLOW,
        ),
        pytest.param(
            "training/fine_tune",
            "--keras 3.10.0 --against tf-keras",
            "training-false",
            {"layer": "norm", "line": "fine_tune.py:8"},
            marks=SLOW,
        ),
        pytest.param(
            "training/fine_tune",
            "--keras 3.16.0 --against tf-keras",
            "training-false-spreads",
            {"layer": "dropout"},
            marks=SLOW,
        ),
        *(
            pytest.param("training/moved", f"{FROM_KERAS_2} -- {name}", name, {}, marks=SLOW)
            for name in ("conv-lstm", "nadam", "half-penalty", "ema-start")
        ),
        pytest.param(
            "training/moved",
            "--keras 3.16.0 --against jax -- schedule-free",
            "schedule-free",
            {},
            marks=SLOW,
        ),
        pytest.param(
            "training/embedding",
            "--keras 3.16.0 --against jax",
            "repeated-indices",
            {"layer": "embedding"},
            marks=SLOW,
        ),
    ],
)
def test_a_difference_is_placed_and_explained(real, script, words, fault, first):
    answer = audit(real, script, words)
    assert [each["fault"] for each in answer["faults"]] == [fault]
    assert answer["differences"][0].items() >= first.items()


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("training/recurrent", "--keras 3.16.0 -- lstm"),
        ("training/penalty_and_norm", "--keras 3.16.0+repairs"),
        pytest.param("training/own_loop", "--keras 3.16.0+repairs", marks=SLOW),
        pytest.param("training/recurrent", "--keras 3.16.0 --against tf-keras -- mha", marks=SLOW),
        pytest.param("training/gate", "--keras 3.16.0", marks=SLOW),
        pytest.param("training/moved", f"{FROM_KERAS_2} -- old-gates", marks=SLOW),
        pytest.param("training/gate", "--keras 3.16.0 --against 3.10.0", marks=SLOW),
        pytest.param("replicas/ordinary", "--keras 3.16.0+repairs", marks=SLOW),
        pytest.param("training/mobilenet", "--keras 3.16.0+repairs", marks=SLOW),
        pytest.param("training/tipped_relu", "--keras 3.16.0+repairs", marks=SLOW),
    ],
)
def test_the_same_training_raises_no_alarm(real, script, words):
    answer = audit(real, script, words)
    assert (answer["status"], answer["steps"]) == ("same", 5), answer["notes"]


def test_shared_draws_do_not_keep_the_rest_from_being_compared(real):
    answer = audit(real, "training/own_loop", "--keras 3.16.0")
    assert ([each["kind"] for each in answer["differences"]], answer["steps"]) == (["draws"], 5)


def test_a_wrong_use_of_the_count_of_replicas_shows(real):
    loss = audit(real, "training/divided_twice", "--keras 3.16.0")["differences"][0]
    assert (loss["name"], loss["one"] / loss["several"]) == ("loss", pytest.approx(2))


def test_a_script_that_fails_is_shown_its_own_line(real):
    script = (CASES / "training/gate.py").read_text().replace("model.fit(rows", "model.fit(rows.T")
    answer = real("audit", real.write("wrong.py", script), "--keras", "3.16.0", *ON).json
    assert answer["status"] == "inconclusive"
    assert answer["traceback"][0].startswith("wrong.py:12: model.fit(rows.T")


@SLOW
def test_a_training_that_changes_stops_an_upgrade(real):
    real.write("project/requirements.txt", "keras==3.10.0\ntensorflow==2.18.0")
    real.write("project/test_it.py", "def test_it(): import keras")
    shutil.copy(CASES / "training/fine_tune.py", real.folder / "project")
    words = ("--probe", "project/fine_tune.py", "--keras", "3.10.0,3.16.0", "--json")
    answer = real("upgrade", "project", *words).json
    (broken,) = answer["breaks"]
    assert (answer["newest"]["keras"], broken["test"]) == ("3.10.0", "the training of fine_tune")
    assert "the output of norm" in broken["message"]
    assert "--measure training" in broken["command"]


@SLOW
def test_a_replica_without_rows_spoils_batch_norm_only_without_the_repairs(real):
    plain, repaired = (
        audit(real, "training/last_row", f"--keras {keras}")
        for keras in ("3.16.0", "3.16.0+repairs")
    )
    assert "empty-share" in [each["fault"] for each in plain["faults"]]
    assert (repaired["status"], repaired["steps"]) == ("same", 2)


@SLOW
def test_a_masked_loss_with_a_call_of_its_own_is_no_false_alarm(real):
    answer = audit(real, "training/masked_focal", "--keras 3.16.0")
    assert answer["status"] == "inconclusive"
    assert "the loss is masked" in answer["notes"][0]


def test_parallel_loading_and_a_long_history_do_not_stop_an_audit(real):
    answer = audit(real, "training/loaders", "--keras 3.16.0")
    assert (answer["status"], answer["steps"], answer["traceback"]) == ("same", 10, [])


def test_steps_that_learn_nothing_are_not_the_same_training(real):
    answer = audit(real, "training/warm_up", "--keras 3.16.0")
    assert answer["status"] == "inconclusive"
    assert "raise --steps" in answer["notes"][0]


def test_a_crash_that_does_not_come_again_is_no_difference(real, tmp_path):
    folder = tmp_path / "flag"
    folder.mkdir()
    (folder / "once").touch()
    answer = audit(
        real, "training/crashes_once", f"--keras 3.16.0 --allow-write {folder} -- {folder}"
    )
    assert (answer["status"], answer["steps"], [*folder.iterdir()]) == ("same", 2, [])
