"""What counts as a difference between two traces."""

import array
import math
from dataclasses import replace

import numpy as np
import pytest

from kerasect.inside.traces.comparing import compare
from kerasect.inside.traces.snapshots import Snapshot
from kerasect.inside.training.sketches import Sketch, of_values
from kerasect.training.exploring.judging import _lost_by_reload
from kerasect.training.runs import Run
from tests.conftest import make_record


def reading(kind, values, name="kernel", **facts):
    return Sketch().add(np.asarray(values)).reading(kind, name, name=name, **facts)


def step(*readings, shares=(4,), fit=1, obstacles=(), data=1.0):
    return Snapshot(
        call="fit",
        moment="step",
        at=f"a.py:{fit}",
        fit=fit,
        step=1,
        replicas=len(shares),
        shares=list(shares),
        readings=[reading("input", [data], "0"), *readings],
        layers={"gate": ("Activation", "a.py:3")},
        uses=[],
        neutralised=[],
        obstacles=list(obstacles),
        ahead={},
    )


def update(value, **facts):
    return reading("update", value, level=10, **facts)


def kinds(right, seen, controls=()):
    found = compare([right], [seen], [[each] for each in controls], "there")
    return [difference.kind for difference in found.differences]


@pytest.mark.parametrize(
    ("seen", "expected", "note"),
    [
        (step(update([0.10001]), shares=(2, 2)), [], ""),
        (step(update([0.102]), shares=(2, 2)), ["weight"], ""),
        (step(update([math.nan])), ["weight"], ""),
        (step(), ["weight"], ""),
        (step(update([0.1], spread=0.01), shares=(2, 2)), ["copies"], ""),
        (step(update([1]), shares=(3, 1)), [], "does not split evenly"),
        (step(update([math.nan]), shares=(4, 0)), ["weight"], "does not split evenly"),
        (step(update([1]), data=2.0), [], "different data"),
        (step(update([1]), obstacles=["the loss is masked"]), [], "masked"),
    ],
)
def test_what_counts_as_a_difference(seen, expected, note):
    found = compare([step(update([0.1]))], [seen], [], "there")
    assert [difference.kind for difference in found.differences] == expected
    assert [note in each for each in found.notes] == ([True] if note else [])
    assert found.is_whole == (not note)


@pytest.mark.parametrize("seed", range(20))
def test_one_wrong_element_of_a_large_array_shows(seed):
    random = np.random.default_rng(seed)
    right = np.zeros(1_000_000)
    right[random.integers(right.size, size=50)] = 0.01
    moved = np.flatnonzero(right)[seed]
    seen = right.copy()
    seen[moved], seen[moved - 1] = 0, 0.01  # The size stays as it was.
    assert kinds(step(update(right)), step(update(seen))) == ["weight"]


def test_a_sketch_does_not_depend_on_how_it_is_fed():
    values = np.random.default_rng(0).normal(size=2**19 + 5)
    whole, parts = Sketch().add(values), Sketch().add(values[: 2**18]).add(values[2**18 :])
    assert whole.reading("update", "") == parts.reading("update", "")
    assert array.array("f", [np.linalg.norm(values)])[0] == reading("update", values).size


def test_a_difference_within_the_measured_noise_is_none():
    right, control = step(update([1.0])), step(update([1.01]))
    assert kinds(right, step(update([1.03]))) == ["weight"]
    assert kinds(right, step(update([1.03])), [control]) == []
    assert kinds(right, step(update([1.2])), [control]) == ["weight"]


def test_a_step_that_is_all_noise_is_not_compared():
    found = compare([step(update([1.0]))], [step(update([1.5]))], [[step(update([0.5]))]], "there")
    assert (found.steps, found.is_whole, found.differences) == (0, False, [])


def test_a_flipped_sign_under_adam_is_forgiven_only_if_the_gradients_agree():
    gradient = np.linspace(-1, 1, 101) + 1e-4

    def adam(own):
        return step(reading("gradient", own), update(np.sign(own) / 100))

    assert kinds(adam(gradient), adam(gradient - 2e-4)) == []
    assert kinds(adam(gradient), adam(gradient - 0.03)) == ["gradient", "weight"]


def test_an_output_only_shows_where_a_difference_begins():
    def with_gate(output, moved):
        return step(reading("output", [output], "gate", layer="gate"), update([moved]))

    assert kinds(with_gate(1, 1), with_gate(2, 1)) == []
    first, _ = compare([with_gate(1, 1)], [with_gate(2, 2)], [], "there").differences
    assert (first.layer, first.line, first.one, first.several) == ("gate", "a.py:3", 1, 2)


def test_a_training_that_cannot_be_compared_hides_no_later_one():
    right = [step(update([1])), step(update([1]), fit=2)]
    seen = [step(update([1]), obstacles=["why"]), step(update([2]), fit=2)]
    assert [each.fit for each in compare(right, seen, [], "there").differences] == [2]


def test_shared_draws_are_told_and_hide_no_later_difference():
    right, shared = step(update([0.1])), step(update([0.1]), shares=(2, 2))
    shared.shared_draws = ["gate"]
    found = compare([right, right], [shared, step(update([0.2]), shares=(2, 2))], [], "there")
    assert [(each.kind, each.line) for each in found.differences] == [
        ("weight", None),
        ("draws", "a.py:3"),
    ]


@pytest.mark.parametrize("name", ["a/renorm_stddev", "sgd/a_gradient_accumulator"])
def test_what_holds_one_share_is_not_compared_with_the_whole(name):
    one, two = (reading("optimizer", [value], name) for value in (2, 1))
    assert kinds(step(one, update([1])), step(two, update([1]), shares=(2, 2))) == []
    assert kinds(step(one, update([1])), step(two, update([1]))) == ["optimizer"]


def test_bfloat16_may_round_more_and_one_batch_may_share_its_draws():
    right, seen = step(update([1])), step(update([1.01]))
    assert kinds(right, seen) == ["weight"]
    right.uses = ["mixed_bfloat16"]
    assert kinds(right, seen) == []
    seen.shared_draws = ["gate"]
    assert kinds(right, seen) == ["draws"]
    right.call = seen.call = "train_on_batch"
    assert kinds(right, seen) == []


def test_equal_numbers_in_another_shape_differ():
    right, seen = (
        step(*of_values("prediction", np.ones(shape), "rows")) for shape in ((4, 1), (2, 2, 1))
    )
    (difference,) = compare([right], [seen], [], "there").differences
    assert difference.text == "the result of rows has shape (2, 2, 1), and (4, 1) there"


@pytest.mark.parametrize(("count", "found"), [(2, []), (1, ["weight"])])
def test_an_optimizer_that_has_rightly_parted_hides_only_its_own_trainings(count, found):
    def trace(shares, even, momentum):
        state = reading("optimizer", [momentum], "momentum")
        later = (state, reading("optimizer", [count], "iteration"), update([momentum]))
        return [step(state, update([1]), shares=shares), step(*later, shares=even, fit=2)]

    result = compare(trace((3,), (4,), 1), trace((2, 1), (2, 2), 2), [], "there")
    assert [each.kind for each in result.differences] == found


def trained(*readings):
    return replace(step(*readings), call="training", moment="trained", at="")


def test_a_trained_weight_is_held_to_the_tolerance_and_shown_by_its_worst_element():
    right, seen = (trained(reading("weight", [1, value])) for value in (2, 2.002))
    assert not compare([right], [seen], [], "there").differences
    (found,) = compare([right], [seen], [], "there", tolerance=2e-4).differences
    assert (found.quantity, found.text) == ("value", "the weight kernel is 2.002, and 2 there")


def test_after_a_whole_training_both_sides_must_have_the_same_logs():
    right, seen = (trained(reading("log", [1], name)) for name in ("mae", "mse"))
    assert [each.text for each in compare([right], [seen], [], "there").differences] == [
        "the logged mae exists only there",
        "the logged mse is missing there",
    ]


def test_a_whole_training_whose_right_values_are_nan_is_not_compared():
    found = compare(*([trained(reading("log", [value]))] for value in (math.nan, 1)), [], "there")
    assert (found.compared, found.differences) == ([], [])
    assert "not finite" in found.notes[0]


@pytest.mark.parametrize(("moved", "found"), [(1, []), (2, ["backward/kernel"])])
def test_a_loaded_weight_is_known_by_the_end_of_its_name(moved, found):
    saved = [update([1], name="both/backward/kernel"), update([3], name="both/forward/kernel")]
    loaded = [update([3], name="forward/kernel"), update([moved], name="backward/kernel")]
    run = Run(make_record(), [step(*saved, fit=2), step(*loaded, fit=3)])
    assert [each.name.removeprefix("both/") for each in _lost_by_reload(run)] == found
