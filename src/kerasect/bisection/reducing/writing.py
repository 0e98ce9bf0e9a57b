"""Writing a reduced script for people: formatted, or as a test for Keras's own suite."""

from __future__ import annotations

import ast
import itertools
import re
import textwrap

import black

from kerasect.backends import BACKENDS
from kerasect.backends.base import Backend
from kerasect.model.probe import Invocation

_DEVICES = re.compile(r"(?m)^\S.*set_(logical|virtual)_device_configuration\(.*\n?")
_OPENING = re.compile(r"import |from |os\.environ")
_SET_UP = """
def setUp(self):
    super().setUp()
    context._reset_context()  # Devices can be split only before TensorFlow starts.
    self.addCleanup(context._reset_context)
"""


def formatted(source: str, about: str, width: int = 88) -> str:
    """Return a script as Black writes it, under a comment."""
    comment = textwrap.fill(about, width, initial_indent="# ", subsequent_indent="# ")
    return black.format_str(f"{comment}\n{source}", mode=black.Mode(line_length=width))


def with_devices(source: str, backend: Backend, replicas: int) -> str:
    """Return a script that splits the CPU itself, as kerasect has been doing for it."""
    if _DEVICES.search(source) or "device_count=" in source:
        return source
    lines = [ast.unparse(each) for each in ast.parse(source).body]
    if backend.script_start:
        lines[:0] = ["import os", backend.script_start.format(replicas=replicas)]
    if backend.script_devices:
        own = [] if "tensorflow as tf" in source else ["import tensorflow as tf"]
        after = len([*itertools.takewhile(_OPENING.match, lines)])
        lines[after:after] = [*own, backend.script_devices.format(replicas=replicas)]
    return "\n".join(lines)


def as_test(source: str, name: str, backend: str, replicas: int, rules: Invocation) -> str:
    """Return a script as one test. `rules` say what its output must and must not hold."""
    splits = replicas > 1 and backend == "tensorflow"
    statements = ast.parse(_DEVICES.sub("", source) if splits else source).body
    imports = [line for each in statements if _is_import(each) for line in _one_by_one(each)]
    steps = [ast.unparse(each) for each in statements if not _is_import(each)]
    body = "\n".join(each for each in steps if "KERAS_BACKEND" not in each) or "pass"
    imports += ["from keras.src import testing"]
    if rules.patterns:
        imports += ["import contextlib", "import io"]
        body = f"with contextlib.redirect_stdout(io.StringIO()) as output:\n{_indented(body)}"
        for check, pattern in (("assertNotRegex", rules.fail_if), ("assertRegex", rules.pass_if)):
            body += f"\nself.{check}(output.getvalue(), {pattern!r})" if pattern else ""
    method = f"def test_{name}(self):\n{_indented(body)}"
    if splits:
        imports += ["import tensorflow as tf", "from tensorflow.python.eager import context"]
        split = BACKENDS["tensorflow"].script_devices.format(replicas=replicas)
        method = f"{_SET_UP}{_indented(split)}\n{method}"
    mark = ""
    if splits or backend != "tensorflow" or re.search(r"\b(tf|tensorflow)\b", source):
        imports += ["import pytest", "import keras"]
        condition = f"keras.backend.backend() != {backend!r}"
        mark = f"@pytest.mark.skipif({condition}, reason='It is about the {backend} backend.')\n"
    head = "\n".join(sorted(set(imports), key=_import_order))
    title = name.title().replace("_", "")
    return f"{head}\n{mark}class {title}Test(testing.TestCase):\n{_indented(method)}\n"


def _is_import(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Import | ast.ImportFrom)


def _one_by_one(statement: ast.stmt) -> list[str]:
    if isinstance(statement, ast.Import):
        return [ast.unparse(ast.Import([alias])) for alias in statement.names]
    return [ast.unparse(statement)]


def _import_order(line: str) -> tuple[bool, bool, bool, str]:
    return "__future__" not in line, " keras" in line, line.startswith("from"), line


def _indented(text: str) -> str:
    return textwrap.indent(text, "    ")
