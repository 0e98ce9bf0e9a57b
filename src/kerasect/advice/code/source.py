"""The signs of features in one Python file or notebook."""

from __future__ import annotations

import ast
import contextlib
import json
import re
from collections import defaultdict
from dataclasses import dataclass, field

from kerasect.advice.code import patterns, settings
from kerasect.advice.known_faults import catalogue
from kerasect.errors import BadInput
from kerasect.loading import notebook, syntax
from kerasect.pinfiles import notebook_cells
from kerasect.pinfiles.python_syntax import imported_by, name_of, parse, tree_of

REPAIRS = "keras_repairs"
_CHOOSING = ("only", "without")
_CHOOSER = re.compile(rf"\b{REPAIRS}\.({'|'.join(_CHOOSING)}|\*)$")
_KERAS = {"keras", "tensorflow", "tf_keras", "keras_hub", "keras_cv", "keras_nlp"}
_TRAINING = re.compile(r"fit|train_on_batch|apply_gradients|compile|\w+Strategy")
_NOT_PYTHON = re.compile(r"bash|sh|shell|script|html|markdown|latex|javascript|js|svg|sql|R|perl")
# A model's input of these kinds cannot be averaged. Elsewhere, as in a TFRecord, they do no harm.
_ODD_TYPES = ("string", "str", "bool", "bool_")
_INPUTS = ("Input", "InputLayer")
_NUMBER_TYPE = re.compile(r"(b?float|u?int|complex)\d*|None")
_STRINGS = "strings"
_BATCH_NORM = "batch-norm"
_MIXED_PRECISION = "mixed-precision"
_POLICIES = ("set_global_policy", "set_dtype_policy", "DTypePolicy")


@dataclass
class Findings:
    """What one file shows."""

    lines: dict[str, list[int]] = field(default_factory=lambda: defaultdict(list))
    """For each word of `--need`, the lines that use the feature."""
    imports: set[str] = field(default_factory=set)
    """Dotted names, which start with a dot where the import is relative."""
    trains: bool = False
    is_program: bool = False
    """Whether it is surely run by itself."""
    has_tensorflow_strategy: bool = False
    may_lack_repairs: bool = False
    """Whether it imports the repairs in a `try`, and so would run without their file."""
    chooses_repairs: bool = False
    """Whether it calls `only` or `without` of the repairs."""

    @property
    def imports_keras(self) -> bool:
        """Whether it imports Keras, TensorFlow or one of Keras's companions."""
        return any(name.partition(".")[0] in _KERAS for name in self.imports)

    @property
    def imports_repairs(self) -> bool:
        """Whether it imports the repairs."""
        return any(REPAIRS in name.split(".") for name in self.imports)


def needs_in(text: str) -> set[str]:
    """Return the features that some Python source uses. There are none if it cannot be read."""
    with contextlib.suppress(BadInput):
        return set(in_python(text).lines)
    return set()


def in_python(text: str) -> Findings:
    """Return what some source shows. It may have magics or newer syntax."""
    tree = tree_of(text)
    if tree is None:
        text = syntax.without_new_syntax(text)
        tree = parse(notebook.Script("").as_python(text, "its text"))
    return _Reader().read(tree)


def in_notebook(text: str) -> Findings:
    """Return what a notebook shows. Lines are those of the file, as an editor or grep has them."""
    whole = Findings(is_program=True)
    position, line = 0, 1
    for code in filter(None, notebook_cells.read(text, "it")):
        found = _in_cell(code)
        numbers = [line]
        for written in code.split("\n"):
            at = max(position, text.find(json.dumps(written, ensure_ascii=False)[1:-1], position))
            line += text.count("\n", position, at)
            position = at
            numbers.append(line)
        for word, own in found.lines.items():
            whole.lines[word] += [numbers[min(number, len(numbers) - 1)] for number in own]
        whole.imports |= found.imports
        whole.trains |= found.trains
        whole.chooses_repairs |= found.chooses_repairs
        whole.may_lack_repairs |= found.may_lack_repairs
        whole.has_tensorflow_strategy |= found.has_tensorflow_strategy
    return whole


def _in_cell(code: str) -> Findings:
    while magic := notebook.CELL_MAGIC.match(code):
        name, arguments = magic[1], magic[2].strip().strip("'\"")
        code = "\n" * magic[0].count("\n") + code[magic.end() :]
        if _NOT_PYTHON.fullmatch(name):
            return Findings()
        if name in ("writefile", "file") and not arguments.endswith(".py"):
            return Findings(settings.in_text(code))
    return in_python(code)


def _imports_of_repairs(block: ast.If | ast.Try) -> list[ast.AST]:
    """The statements that import the repairs, within a block's branches."""
    waiting: list[ast.AST] = [block]
    for node in waiting:
        waiting += (each for each in ast.iter_child_nodes(node) if not isinstance(each, ast.expr))
    imports = (node for node in waiting if isinstance(node, ast.Import | ast.ImportFrom))
    return [node for node in imports if any(REPAIRS in name for name in imported_by(node))]


def _is_plain(value: ast.expr) -> bool:
    """Whether a policy is spelled out here, so that it cannot come from a setting."""
    if isinstance(value, ast.Call) and name_of(value.func).endswith("Policy"):
        return all(map(_is_plain, value.args))
    return isinstance(value, ast.Constant)


class _Reader:
    """One pass over a tree, in which a node is seen before those inside it."""

    def __init__(self) -> None:
        self._found = Findings()
        self._ignored: set[ast.AST] = set()
        self._aliases: dict[str, str] = {}
        self._names: dict[str, list[int]] = defaultdict(list)
        self._unknown_inputs: list[int] = []
        self._has_odd_type = False
        self._conditional: set[ast.AST] = set()
        self._unknown_policies: list[int] = []
        self._names_bfloat16 = False

    def read(self, tree: ast.AST) -> Findings:
        """Return what a tree shows."""
        for node in ast.walk(tree):
            if node not in self._ignored:
                self._visit(node)
        for written, lines in self._names.items():
            name = self._aliases.get(written, written)
            self._note(catalogue().need_of_name(name), *lines)
            self._found.trains |= bool(_TRAINING.fullmatch(name))
            self._found.has_tensorflow_strategy |= name.endswith("MirroredStrategy")
            self._has_odd_type |= name in _ODD_TYPES and name != "str"
        for pattern, line in patterns.found_in(tree):
            self._note(catalogue().need_of_pattern(pattern), line)
        # Where an input's type comes from elsewhere, any such type in the file may be it.
        if self._has_odd_type:
            self._note(_STRINGS, *self._unknown_inputs)
        if not self._names_bfloat16:
            self._note(_MIXED_PRECISION, *self._unknown_policies)
        return self._found

    def _visit(self, node: ast.AST) -> None:
        match node:
            case ast.Name():
                self._names[node.id].append(node.lineno)
            case ast.Attribute():
                self._attribute(node)
            case ast.Constant(str(word)) if word.isidentifier():
                self._word(word, node.lineno)
            case ast.Call():
                self._call(node)
            case ast.keyword():
                self._setting(node.arg, node.value, node.lineno)
            case ast.Assign() | ast.AnnAssign():
                self._assignment(node)
            case ast.Dict():
                self._table(node)
            case ast.Import() | ast.ImportFrom():
                self._import(node)
            case ast.If() | ast.Try():
                self._branches(node)

    def _attribute(self, node: ast.Attribute) -> None:
        self._names[node.attr].append(node.lineno)
        owner = name_of(node.value)
        if node.attr in _CHOOSING and self._aliases.get(owner, owner).endswith(REPAIRS):
            self._found.chooses_repairs = True
        if node.attr == "__dict__" and name_of(node.value) == "applications":
            self._note(_BATCH_NORM, node.lineno)

    def _branches(self, node: ast.If | ast.Try) -> None:
        found = _imports_of_repairs(node)
        if found and isinstance(node, ast.Try):
            self._found.may_lack_repairs = True
        elif found and isinstance(node, ast.If) and "__main__" not in ast.unparse(node.test):
            self._conditional.update(found)

    def _import(self, node: ast.Import | ast.ImportFrom) -> None:
        if node not in self._conditional:
            self._found.imports.update(imported_by(node))
        self._found.chooses_repairs |= any(map(_CHOOSER.search, imported_by(node)))
        self._aliases |= {each.asname: each.name for each in node.names if each.asname}

    def _note(self, word: str | None, *lines: int) -> None:
        if word and lines:
            self._found.lines[word] += lines

    def _setting(self, name: object, value: ast.expr | None, line: int) -> None:
        """Note that `name` is given a value. With None, the value comes from elsewhere."""
        if not (isinstance(value, ast.Constant) and settings.is_off(name, value.value)):
            self._note(catalogue().need_of_keyword(str(name)), line)

    def _word(self, word: str, line: int) -> None:
        self._note(catalogue().need_of_text(word), line)
        self._setting(word, None, line)  # As in setattr, or `options.get(...)`.
        self._has_odd_type |= word in _ODD_TYPES
        self._found.is_program |= word == "__main__"
        self._names_bfloat16 |= word == "mixed_bfloat16"

    def _assignment(self, node: ast.Assign | ast.AnnAssign) -> None:
        for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
            if isinstance(target, ast.Subscript):
                self._item(target.slice, node.value)
            else:
                self._setting(name_of(target), node.value, node.lineno)

    def _table(self, node: ast.Dict) -> None:
        for key, value in zip(node.keys, node.values, strict=True):
            self._item(key, value)

    def _item(self, key: ast.expr | None, value: ast.expr | None) -> None:
        """Read a dictionary's item. Its key then counts only with this value, not as a word."""
        if isinstance(key, ast.Constant) and catalogue().need_of_keyword(str(key.value)):
            self._ignored.add(key)
            self._setting(key.value, value, key.lineno)

    def _call(self, node: ast.Call) -> None:
        called = name_of(node.func)
        given = {keyword.arg: keyword.value for keyword in node.keywords}
        if called in ("getattr", "vars") and "applications" in map(name_of, node.args[:1]):
            self._note(_BATCH_NORM, node.lineno)  # Most of those models have it.
        elif called in _INPUTS:
            self._input(given, node)
        elif called in _POLICIES and not all(map(_is_plain, [*node.args, *given.values()])):
            self._unknown_policies.append(node.lineno)
        need = catalogue().needs.get(catalogue().need_of_name(called) or "")
        if need:
            constants = {name: getattr(value, "value", None) for name, value in given.items()}
            if need.is_safe_with(constants):
                self._ignored.add(node.func)

    def _input(self, given: dict[str | None, ast.expr], node: ast.Call) -> None:
        dtype = given.get("dtype") or next(iter(node.args[2:3]), ast.Constant(None))
        written = str(dtype.value) if isinstance(dtype, ast.Constant) else name_of(dtype)
        sparse = given.get("sparse", ast.Constant(False))
        if written in _ODD_TYPES or getattr(sparse, "value", True):
            self._note(_STRINGS, node.lineno)
        elif None in given or not _NUMBER_TYPE.fullmatch(written):
            self._unknown_inputs.append(node.lineno)
