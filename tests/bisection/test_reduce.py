"""`reduce` on tiny packages, where `keras.value()` is wrong on 3.7.0 alone."""

import ast
import json
import re

import numpy as np
import pytest

from kerasect.backends import BACKENDS
from kerasect.bisection.reducing import data, edits, writing
from kerasect.bisection.reducing.statements import Statements
from kerasect.model.probe import Invocation

ENDS = ("--good", "3.6.0", "--bad", "3.7.0", "--tensorflow", "2.18.0")
LONG = '''
    """A training."""
    import json, math
    import keras

    SIZE = 1000

    def unused():
        return math.pi

    def model(scale=1, name="m"):
        layers = [abs(-1), keras.value(), max(2, 3)]
        print("built", name)
        return layers

    def main():
        history = []
        for epoch in range(SIZE):
            history.append(epoch)
        assert 2 not in model(scale=2), "wrong value"
        print(json.dumps(history))

    if __name__ == "__main__":
        main()
'''


def code_of(path):
    return ast.unparse(ast.parse(path.read_text()))


def test_a_script_shrinks_to_its_fault_and_only_its_own_output_is_replaced(user):
    script = user.write("long one.py", LONG)
    answer = user("reduce", script, *ENDS, "--json").json
    out = user.folder / answer["script"]
    assert code_of(out) == "import keras\nassert 2 not in [keras.value()], 'wrong value'"
    assert answer["ends"] == {"3.6.0": "it passes", "3.7.0": "AssertionError: wrong value"}
    assert user("reduce", script, *ENDS).code == 0
    out.write_text(edited := out.read_text() + "# mine\n")
    refused = user("reduce", script, *ENDS)
    assert (refused.code, out.read_text()) == (2, edited)


def test_the_result_tells_of_its_own_values_and_holds_no_private_one(user):
    user.write("secret.txt", "Zelda")
    script = """
        import keras
        name = open("secret.txt").read()
        assert keras.value() == 1, f"bad for {name}"
    """
    answer = user("reduce", user.write("s.py", script), *ENDS, "--json").json
    assert (answer["needs"], "Zelda" in (user.folder / answer["script"]).read_text()) == ([], False)
    script = "import keras\nprint(keras.value() * 1.5 + 0.25)"
    user("reduce", user.write("p.py", script), *ENDS)
    head = (user.folder / "p_reduced.py").read_text()
    assert ("0.25" in head, "1.75" in head, "On 3.6.0: prints 1" in head) == (False, False, True)


def test_a_script_that_needs_replicas_gets_the_lines_that_make_them():
    source = "import os\nos.environ['A'] = '1'\nimport keras\nf()"
    lines = writing.with_devices(source, BACKENDS["tensorflow"], 3).splitlines()
    assert (lines[3], lines[5][-3:], lines[-1]) == ("import tensorflow as tf", "* 3", "f()")
    assert "device_count=3" in writing.with_devices(source, BACKENDS["jax"], 3).splitlines()[2]


def test_with_one_end_an_assertion_keeps_what_makes_its_values(user):
    script = """
        import keras
        total = 5
        other = 3
        total = total * keras.value()
        assert total == 4
    """
    user("reduce", user.write("s.py", script), *ENDS[2:], "--out", "small.py")
    small = code_of(user.folder / "small.py")
    assert ("keras.value()" in small, "other" in small) == (True, False)


def test_a_notebook_that_only_prints_keeps_its_print(user):
    cells = ["import keras\nprint('hello')", "x = [1, 2]\nprint('value', keras.value())"]
    notebook = {"nbformat": 4, "cells": [{"cell_type": "code", "source": c} for c in cells]}
    user("reduce", user.write("n.ipynb", json.dumps(notebook)), *ENDS)
    assert code_of(user.folder / "n_reduced.py") == "import keras\nprint('value', keras.value())"


@pytest.mark.thorough
def test_a_flaky_fault_is_kept(user):
    script = """
        import os, keras
        noise = [os.getpid()]
        assert keras.value() == 1 or os.urandom(1)[0] < 100, "wrong"
    """
    answer = user("reduce", user.write("s.py", script), *ENDS, "--flaky", "--json").json
    small = code_of(user.folder / answer["script"])
    assert ("keras.value()" in small, "noise" in small) == (True, False)


@pytest.mark.parametrize(
    ("script", "words", "said"),
    [
        ("import keras", ENDS, "does not fail"),
        ("1 / 0", ENDS, "the same at both ends"),
        ("1 / 0", (), "No version is named"),
    ],
)
def test_a_script_with_nothing_to_keep_is_refused(user, script, words, said):
    done = user("reduce", user.write("s.py", script), *words)
    assert (done.code, said in done.err, [*user.folder.glob("*reduced*")]) == (2, True, [])


def test_a_statement_brings_the_first_definition_of_what_it_uses():
    source = "import a.b\nimport c\nx = a.b.f()\nx = g(x)\nif c:\n    print(x)\nos.environ['K'] = 1"
    statements = Statements(ast.parse(source), re.compile(r"^os\.environ"))
    assert ast.unparse(statements.only([5])) == source.replace("x = g(x)\n", "")


@pytest.mark.parametrize(
    ("kind", "before", "after"),
    [
        (edits.smaller_numbers, "f((600, 28), 600, epochs=3)", "f((8, 8), 8, epochs=1)"),
        (edits.fewer_options, "f([g(), 2], a=1)", "f([2])"),
        (edits.fewer_options, "f({'a': 1, b: 2}, {'a': 3})", "f({b: 2}, {})"),
        (
            edits.inlined,
            "def f(a, b=2):\n    c(b)\n    return a\ny = f(1)",
            "b = 2\na = 1\nc(b)\ny = a",
        ),
        (edits.inlined, "import a\nb = a\na = b\nf(a)", "import a\nb = b\nf(b)"),
        (edits.less_nesting, "y = L()(a, b)\nz = L()([c, d])", "y = a\nz = c"),
        (edits.less_nesting, "with a:\n    x = L(3)(x) / 2", "x = x"),
        (
            edits.inlined,
            "N = 3\ndef f(a, b=2):\n    return a + N\ny = f(1)",
            "y = 1 + 3",
        ),
        (lambda tree: [edits.tidied(tree)], "import a, b\nh = a.fit()", "import a\na.fit()"),
    ],
)
def test_each_kind_of_edit(kind, before, after):
    tree = ast.parse(before)
    assert ast.unparse(edits.applied(tree, list(kind(tree)))) == after


def test_data_from_files_becomes_random_and_predictions_do_not(tmp_path, capsys):
    np.savez(tmp_path / "private.npz", x=np.full((50, 3), 0.123), y=np.arange(50) % 4)
    tree = ast.parse(
        f"file = np.load({str(tmp_path / 'private.npz')!r})\nx, y = file['x'], file['y']\n"
        "guess = model.predict(x)\nerror = guess - x"
    )
    assignments = data.replaceable(tree)
    model = type("Model", (), {"predict": abs})
    exec(ast.unparse(data.describing(tree, assignments)), {"np": np, "model": model})
    made = list(data.random_arrays(assignments, capsys.readouterr().out, is_small=True))
    assert ast.unparse(edits.applied(tree, made)).splitlines()[1:] == [
        "x = np.random.default_rng(0).random((16, 3))",
        "y = np.random.default_rng(0).integers(4, size=(16,))",
        "guess = model.predict(x)",
        "error = guess - x",
    ]


def test_private_words_are_replaced_too(capsys):
    tree = ast.parse("names = tuple(str.split('ann bob'))")
    assignments = data.replaceable(tree)
    exec(ast.unparse(data.describing(tree, assignments)), {})
    made = list(data.random_arrays(assignments, capsys.readouterr().out, True))
    expected = "names = np.random.default_rng(0).choice(['a', 'b'], (2,))"
    assert ast.unparse(edits.applied(tree, made)) == expected


def test_a_test_asserts_what_a_script_only_prints():
    test = writing.as_test("import keras\nprint(1)", "a_b", "jax", 1, Invocation(fail_if="nan"))
    assert "class ABTest(testing.TestCase)" in test
    assert "self.assertNotRegex(output.getvalue(), 'nan')" in test
    assert "keras.backend.backend() != 'jax'" in test
