"""Taking the code out of a script, a notebook or Markdown."""

from __future__ import annotations

import ast
import re
import textwrap
import warnings
from typing import Self

from kerasect.errors import BadInput
from kerasect.loading import markdown, names, syntax, transcript
from kerasect.loading.notebook import CELL_MAGIC, Script
from kerasect.pinfiles import notebook_cells
from kerasect.pinfiles.python_syntax import tree_of
from kerasect.text import plain_spaces

MAX_CELLS = 5000
_OUTPUT = re.compile(
    r"(?m)^[^\S\n]*(Traceback \(most|File \".*\", line \d"
    r"|[\w.]+Error\b(:| +Traceback)|Epoch \d|tf\.Tensor\()"
)
_IMPORTS = re.compile(r"(?m)^(>>>\s)?(import\s\w|from\s[\w.]+\simport)")
_SURELY_CODE = re.compile(rf"{_IMPORTS.pattern}|\A\s*(>>>|In \[\d*\]:|![a-z])")
_ABOUT_NO_VALUE = re.compile(
    r"print\b|displayhook|assert|\.(fit|evaluate|summary)\("
    r"|(load_\w+|save\w*|compile|build)\(.*\s*\Z"
)


class NothingToRun(BadInput):
    """A report has no code, or too little of it."""

    report = ""

    def about(self, report: str) -> Self:
        """Return this error with the report's text, in which known faults can be looked for."""
        self.report = report
        return self


def extract(text: str, name: str) -> Script:
    """Return the Python in a script, a notebook or Markdown, as one script."""
    script = Script(name)
    if notebook_cells.is_notebook(text, name):
        _add_notebook(script, text)
    elif _is_markdown(text, name):
        _add_markdown(script, text)
    else:
        script.add_pasted(text, name)
        script.report = "" if syntax.parses(text) else text
    source = syntax.futures_first(script.source)
    if not source.strip():
        problem = NothingToRun(
            f"{name} holds no Python code.", "If it has code, put that in a ```python block."
        )
        raise problem.about(script.report)
    if names.is_part_of_a_function(source):
        raise cannot_run(script)
    source, added = names.with_imports(source)
    script.parts = [source]
    if added:
        script.remarks.append(f"{name} lacks imports, so these were added: {'; '.join(added)}.")
    if lacking := names.lacking(source):
        script.remarks.append(f"Nothing in {name} defines {_listed(lacking)}.")
    try:  # Some mistakes, such as `await` outside a function, show only when compiling.
        with warnings.catch_warnings(action="ignore"):
            compile(script.source, name, "exec", dont_inherit=True)
    except (SyntaxError, ValueError, RecursionError) as problem:
        raise BadInput(
            f"{name}: syntax error: {problem}.", "It must be valid as one script."
        ) from None
    return script


def _is_markdown(text: str, name: str) -> bool:
    if name.lower().endswith((".md", ".markdown")):
        return True
    has_fences = re.search(r"(?m)^[^\S\n]*(`|~~~)", text)
    return bool(has_fences) and not syntax.parses(text)


def cannot_run(script: Script) -> NothingToRun:
    """Return the refusal of code that would stop on every release, before it has tried anything."""
    source = script.source
    reasons = ["it is only part of a function"] if names.is_part_of_a_function(source) else []
    if lacking := names.lacking(source):
        reasons.append(f"nothing defines {_listed(lacking)}")
    hint = "Add what it lacks, or ask its author for a script that runs by itself."
    problem = NothingToRun(f"{script.name} cannot run: {', and '.join(reasons)}.", hint)
    return problem.about(script.report or source)


def _listed(lacking: list[str]) -> str:
    more = f" and {len(lacking) - 10} more" if len(lacking) > 10 else ""
    return ", ".join(f"`{name}`" for name in lacking[:10]) + more


def _add_notebook(script: Script, text: str) -> None:
    cells = notebook_cells.read(text, script.name)
    if len(cells) > MAX_CELLS:
        raise BadInput(f"{script.name} has over {MAX_CELLS} cells.", "Cut it down.")
    for number, code in enumerate(cells, 1):
        if code.strip():
            script.add_cell(code, f"{script.name}, cell {number}")
    script.report = "\n".join(notebook_cells.errors(text))


def _add_markdown(script: Script, text: str) -> None:
    script.report = text
    _add_blocks(script, markdown.marked(text))
    if not script.source.strip():
        _add_blocks(script, markdown.unmarked(text))
    if script.source.strip() and not (_ABOUT_NO_VALUE.search(script.source) or "Error" in text):
        script.show_last()  # It was written in a notebook, and is about its closing value.
    if re.search(r"(?m)^\s*(import|from) keras_core\b", script.source):
        script.parts = [re.sub(r"\bkeras_core\b", "keras", script.source)]
        script.remarks.append("keras_core is the old name of Keras 3, so keras is used instead.")


def _add_blocks(script: Script, blocks: list[markdown.Block]) -> None:
    """Add those that hold code, in order."""
    plains = [
        textwrap.dedent(plain_spaces(syntax.without_line_numbers(each.text))) for each in blocks
    ]
    last_start = max((at for at, text in enumerate(plains) if _IMPORTS.search(text)), default=-1)
    after_code = False
    for at, (block, plain) in enumerate(zip(blocks, plains, strict=True)):
        place = f"the block at line {block.line}"
        mixed = transcript.read(plain[: transcript.MAX_MIXED], script.names)
        if _is_code(plain, block.is_python, mixed):
            after_code = last_start in (-1, at) or not _is_excerpt(plain, script, at < last_start)
            if after_code:
                script.add_pasted(block.text, f"{script.name}, {place}")
            else:
                script.remarks.append(f"In {script.name}, {place} is an excerpt, and is not run.")
            continue
        if after_code and transcript.is_result(plain.strip().partition("\n")[0]):
            script.show_last()
        after_code = False
        calls = re.search(r"(?m)^[^\S\n]*[\w.]+(\s*=\s*[\w.]+)?\(", plain)
        if calls and mixed.has_code:
            script.notes.append(f"not run, as it is not Python: {place}")
        for line in re.findall(r"(?m)^[$!% \t]*((?:python3? -m |uv )?pip3? install .*)", plain):
            script.shell(line)


def _is_excerpt(block: str, script: Script, is_before_the_script: bool) -> bool:
    """Whether a block only quotes some lines, of Keras or of the script that follows."""
    if names.is_part_of_a_function(block):
        return True
    is_first = is_before_the_script and not script.source.strip()
    return is_first and not _IMPORTS.search(block) and names.stops_at_once(block)


def _is_code(block: str, labelled: bool, mixed: transcript.Transcript) -> bool:
    """Whether a block is code. Reports label output as Python, and code as shell or as nothing."""
    if _SURELY_CODE.search(block) or CELL_MAGIC.match(block):
        return True
    if _OUTPUT.match(block) or not mixed.has_code:
        return False
    if mixed.results and not labelled and (mixed.undefined or not mixed.starts_with_code):
        return False
    code = mixed.without_results(block)
    tree = tree_of(code)
    if tree is None:
        return labelled and mixed.starts_with_code and not _OUTPUT.search(code)
    if mixed.starts_with_code and (mixed.results or re.search(transcript.RESULT_COMMENT, block)):
        return True
    has_statements = any(not isinstance(each, ast.Expr | ast.AnnAssign) for each in tree.body)
    return has_statements or any(isinstance(node, ast.Call) for node in ast.walk(tree))
