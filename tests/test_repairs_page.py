"""docs/faults.md must account for every known fault, every repair and every patch."""

import ast
import re

from kerasect import repairs
from kerasect.advice.known_faults import catalogue
from tests.conftest import ROOT

PAGE = (ROOT / "docs/faults.md").read_text()


def listed_under(heading):
    section = PAGE.partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
    cells = re.findall(r"(?m)^\| ([^|]+) \|", section)
    return {name for cell in cells for name in re.findall(r"`([a-z\d-]+)`", cell)}


def test_each_fault_is_listed_as_repaired_or_as_not():
    names = re.search(r"(?s)\nNAMES = (\(.*?\))", repairs.FILE.read_text())[1]
    mended, left = listed_under("What is repaired"), listed_under("What stays unrepaired")
    assert mended == set(ast.literal_eval(names))
    assert not mended & left
    assert set(catalogue().faults) <= mended | left


def test_each_patch_is_linked_is_named_after_a_silent_fault_and_has_a_test():
    patches = sorted(ROOT.glob("patches/*.patch"))
    assert set(re.findall(r"\.\./patches/([\w.-]+)", PAGE)) == {path.name for path in patches}
    for path in patches:
        assert catalogue().faults[path.stem].silent
        assert re.search(r"(?m)^\+\+\+ b/keras/src/.*_test\.py$", path.read_text())
