import pytest
from hypothesis import given
from hypothesis import strategies as st

from kerasect.bisection import printed


@pytest.mark.parametrize(
    ("good", "bad", "kind"),
    [
        (
            "200/200 ━━━━ 1s 2ms/step - loss: 0.38",
            "200/200 ━━━━ 0s 900us/step - loss: nan",
            "finite",
        ),
        ("[[0.5 1. ]]", "[[0.7 1. ]]", "value"),
        ("rows 2000", "rows 2001", "value"),
        ("fine", "", "lines"),
        ("array([1, 2])", "array([1, 2], dtype=int32)", "lines"),
        ("array([1.])", "array([nan], dtype=float16)", "finite"),
        ("tensor([1.])", "tensor([3.], dtype=torch.float64)", "value"),
        ("loss 0.500001", "loss 0.500002", None),
        ("loss: 0.0012", "loss: 0.0013", None),
        ("keras 3.6.0 took 1.5", "keras 3.7.0 took 9.1", None),
        ("<Dense at 0x7f01> dense_1 /tmp/a", "<Dense at 0x55aa> dense_2 /tmp/b", None),
        ("", "a.py:3: UserWarning: old\n  model.fit()\nWARNING:tensorflow:x", None),
    ],
)
def test_only_differences_that_mean_something_are_followed(good, bad, kind):
    found = printed.difference([good] * 2, [bad] * 2)
    assert (found and found.kind) == kind


def test_values_are_followed_past_a_commit_that_changes_only_their_dtype():
    good = "<Tensor: dtype=int64, numpy=array([1, 2])>\narray([[1, 2]])"
    retyped = (
        "<Tensor: dtype=int32, numpy=array([1, 2], dtype=int32)>\narray([[1, 2]], dtype=int32)"
    )
    bad = retyped.replace("[[1, 2]]", "[[0, 0]]")
    found = printed.difference([good] * 2, [bad] * 2)
    assert (found.good, found.bad) == ("array([[1, 2]])", "array([[0, 0]], dtype=int32)")
    assert [found.side(each)[0] for each in (good, retyped, bad)] == ["good", "good", "bad"]


OUTPUT = st.lists(
    st.sampled_from(
        ["\n", " ", "loss", ":", "1", "0.5", "nan", "-", "e9", "Error", "[[", "1/2", "s", "dtype="]
    ),
    max_size=12,
).map("".join) | st.text(max_size=20)


@given(OUTPUT, OUTPUT, OUTPUT)
def test_a_difference_always_tells_its_own_ends_apart(good, bad, third):
    assert printed.difference([good] * 2, [good] * 2) is None
    if found := printed.difference([good] * 2, [bad] * 2):
        assert (found.side(good)[0], found.side(bad)[0]) == ("good", "bad")
        assert found.side(third)[0] in ("good", "bad", "other")
