from pathlib import Path

import pytest

from kerasect.environments import checkout
from kerasect.model.combination import Source


@pytest.mark.parametrize(
    ("pyproject", "expected"),
    [
        (
            "",
            {
                "keras/__init__.py": "top",
                "keras/api/__init__.py": "api ",
                "keras/_tf_keras/x.py": "keras._tf_keras",
            },
        ),
        (
            '"keras" = "keras/api"',
            {
                "keras/__init__.py": "api from keras.api import _tf_keras",
                "keras/_tf_keras/x.py": "keras.api._tf_keras",
            },
        ),
    ],
)
def test_a_tree_is_laid_out_as_its_wheel(tmp_path, pyproject, expected):
    tree = {
        "keras/__init__.py": "top",
        "keras/api/__init__.py": "api from keras.api import _tf_keras",
    }
    tree |= {
        "keras/api/_tf_keras/x.py": "keras.api._tf_keras",
        "keras/src/a_test.py": "",
        "pyproject.toml": pyproject,
    }
    archive = checkout.pack({name: text.encode() for name, text in tree.items()})
    checkout.lay_out(
        Source("x", "3.9.0", (), "", None, "x", archive=archive), tmp_path, None, "tensorflow"
    )
    assert {
        Path(p.relative_to(tmp_path)).as_posix(): p.read_text() for p in tmp_path.rglob("*.py")
    } == expected
