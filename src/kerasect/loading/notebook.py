"""Turning pasted code, with its prompts, odd spaces, shell lines and magics, into Python."""

from __future__ import annotations

import ast
import re
import textwrap
from dataclasses import dataclass, field

from kerasect.errors import BadInput
from kerasect.loading import exported, shell, syntax, transcript
from kerasect.pinfiles.pip_arguments import Arguments
from kerasect.pinfiles.python_syntax import parse, tree_of
from kerasect.text import plain_spaces

MAX_MAGICS = 500
_IPYTHON = "__import__('_kerasect.notebook').notebook"
_HELP = re.compile(r"(\s*)(?:\?\??[\w.*]+|[\w.*]+\?\??)\s*")
# Notebooks have `display` without importing it.
_DISPLAY = "__import__('builtins').display = lambda *all, **_: print(*map(repr, all), sep='\\n')"
_PROMPT = re.compile(r"\s*(?:>>>|\.\.\.|In \[\d*\]:|\.\.\.:)(?: |$)")
CELL_MAGIC = re.compile(r"(?:\s*+#.*+\n)*+\s*+%%(\w+)(.*)\n?")
_TIMING_OPTIONS = re.compile(r"(?:\s*+(?:-[oqtc]*[nrpls] ?\w+|-[oqtc]+|--[\w-]+)(?!\S))*+\s*")
_SHELL_ALIASES = ("pip", "uv", "conda", "mamba", "ls", "cat", "cp", "mv", "rm", "mkdir", "rmdir")


@dataclass
class Script:
    """Python source that is put together cell by cell, with the requirements found on the way."""

    name: str
    parts: list[str] = field(default_factory=list)
    installs: list[Arguments] = field(default_factory=list)
    """The arguments of each of its `pip install` commands."""
    notes: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    """What was added to the code or left out of it, of which the user must be told."""
    report: str = ""
    """The text around the code, which may quote the error that its author saw."""
    written: dict[str, str] = field(default_factory=dict)
    """The files of its `%%writefile` cells."""
    shell_words: set[str] = field(default_factory=set)
    """The words of its shell commands that may name files."""
    names: set[str] = field(default_factory=set)
    """The names that its pasted code has defined so far."""

    @property
    def source(self) -> str:
        """The Python so far."""
        return "\n".join(self.parts)

    @property
    def requirements(self) -> list[str]:
        """The packages that its `pip install` commands name."""
        return [word for command in self.installs for word in command.words]

    def add_cell(self, text: str, where: str) -> None:
        """Add a notebook's cell. A closing expression is printed, as a notebook shows it."""
        self._define_display(text)
        self.parts.append(self._special(text, where) or self._shown(text, where))

    def add_pasted(self, text: str, where: str) -> None:
        """Add a file or a block, which may hold results too."""
        if exported.is_export(text):
            self._define_display(text)
        text = syntax.without_line_numbers(exported.uncommented(text))
        python = self._special(text, where)
        if python is None:
            code = self._without_results(text, where)
            python = self.as_python(code, where)
            if code != text:
                python = syntax.showing(python, every=True)
            elif re.search(transcript.RESULT_COMMENT, text):
                python = syntax.showing(
                    python, every=True, if_followed_by=transcript.RESULT_COMMENT
                )
        self.parts.append(python)

    def show_last(self) -> None:
        """Print the last block's closing expression."""
        self.parts[-1] = syntax.showing(self.parts[-1], every=False)

    def shell(self, line: str, captured: bool = False, cell: bool = False) -> str:
        """Return the Python expression for a shell line or cell."""
        command = shell.read(line.strip())
        self.installs += command.installs
        self.notes += command.notes
        if command.runs:
            self.shell_words.update(re.findall(r"[\w./-]+\.\w+", line[:2000]))
        if captured:
            return f"{_IPYTHON}.getoutput({command.text!r})"
        options = ", check=True" if command.reproduces else ""
        if cell:
            options = ", check=True, expand=False"
        return f"{_IPYTHON}.system({command.text!r}{options})" if command.runs else "None"

    def _define_display(self, text: str) -> None:
        if re.search(r"(?<![\w.])display\(", text) and _DISPLAY not in self.parts:
            self.parts.append(_DISPLAY)

    def _shown(self, text: str, where: str, every: bool = False) -> str:
        return syntax.showing(self.as_python(text, where), every)

    def _special(self, text: str, where: str) -> str | None:
        """Return the Python for a cell magic or for a session with prompts, or else None."""
        if magic := CELL_MAGIC.match(text):
            # The comments above it may be a PEP 723 block.
            above = re.sub(r"(?m)^[^\S\n]+", "", text[: magic.start(1) - 2])
            return above + self._cell_magic(magic[1], magic[2], text[magic.end() :], where)
        plain = plain_spaces(text)
        typed = re.findall(r"(?m)^[^\S\n]*(?:>>> |In \[\d*\]: )(.*)", plain)
        if not typed or syntax.parses(text):
            return None
        if not _PROMPT.match(plain) and all(map(transcript.is_result, typed)):
            return None
        lines = plain.split("\n")
        first = next(at for at, line in enumerate(lines) if re.match(r"\s*(>>> |In \[)", line))
        above = textwrap.dedent("\n".join(lines[:first]))
        is_setup = bool(re.search(r"(?m)^(import|from|def) |=", above)) and syntax.parses(above)
        kept = above.split("\n") if is_setup else []
        left_out = []
        for at in range(len(kept), len(lines)):
            prompt = _PROMPT.match(lines[at])
            kept.append(lines[at][prompt.end() :] if prompt else "")
            if not prompt:
                left_out.append(at)
        self._note_results(lines, left_out, where)
        return self._shown("\n".join(kept), where, every=True)

    def _without_results(self, text: str, where: str) -> str:
        is_file = where == self.name
        if len(text) > transcript.MAX_MIXED:
            return text
        if is_file and not transcript.HINT_OF_RESULTS.search(text) and syntax.parses(text):
            return text
        found = transcript.read(textwrap.dedent(plain_spaces(text)), self.names)
        if not found.has_code or (is_file and not found.starts_with_code):
            return text
        self._note_results(found.lines, found.results, where)
        return found.without_results(text)

    def _note_results(self, lines: list[str], indexes: list[int], where: str) -> None:
        numbers = {at + 1 for at in indexes if lines[at].strip()}
        if not numbers:
            return
        starts = sorted(number for number in numbers if number - 1 not in numbers)
        ends = sorted(number for number in numbers if number + 1 not in numbers)
        spans = [f"{a}-{b}" if a < b else str(a) for a, b in zip(starts, ends, strict=True)]
        if len(spans) > 20:
            spans[20:] = ["..."]
        noun = "lines" if len(numbers) > 1 else "line"
        self.notes.append(f"left out as output: {where}, {noun} {', '.join(spans)}")

    def _cell_magic(self, magic: str, line: str, body: str, where: str) -> str:
        words = line.split()
        if magic == "script" and words:
            magic = words[0].rpartition("/")[2]
        if magic in ("writefile", "file") and words:
            name, appends = re.subn(r"(?<!\S)(-a|--append)(?!\S)", "", line)
            name = name.strip().strip("'\"")
            mode = "a" if appends else "w"
            self.written[name] = self.written.get(name, "") + body if appends else body
            return (
                f"with open({_expanded(name)}, {mode!r}, encoding='utf-8') as _file: "
                f"_file.write({body!r})\n"
                "__import__('sys').path.insert(0, '')"
            )
        if magic in ("bash", "sh", "shell"):
            return self.shell(body, cell=True)
        if magic in ("time", "timeit", "capture", "prun", "python", "python3"):
            setup = _TIMING_OPTIONS.sub("", line, count=1) if magic == "timeit" else ""
            inner = CELL_MAGIC.match(body) if body.count("%%") < 20 else None
            if inner:
                return self._cell_magic(inner[1], inner[2], body[inner.end() :], where)
            return self._shown(f"{setup}\n{body}", where)
        self.notes.append(f"not run: a %%{magic} cell")
        return "pass"

    def as_python(self, text: str, where: str) -> str:
        """Return the text with its magics as Python, line for line. Strings keep their content."""
        for _ in range(MAX_MAGICS):
            try:
                tree = parse(text)
                calls = list(exported.calls(tree)) if "get_ipython" in text else []
                edits = [(call, self._call(call, method, where)) for call, method in calls]
            except (RecursionError, MemoryError, ValueError):
                raise BadInput(f"{where} is too deeply nested, or is not text.") from None
            except SyntaxError as problem:
                mended = self._mend(text, problem.lineno or 1)
                if mended == text:
                    raise BadInput(
                        f"{where}, line {problem.lineno}: syntax error: {problem.msg}.",
                        (problem.text or "").strip()[:200],
                    ) from None
                text = mended
            else:
                if not edits:
                    if where != self.name:
                        self.names |= syntax.bound_in(tree)
                    return text
                text = syntax.replaced(text, edits)
        raise BadInput(f"{where} has over {MAX_MAGICS} shell lines and magics.", "Cut it down.")

    def _call(self, call: ast.Call, method: str, where: str) -> str:
        """Return the Python for `get_ipython().method(...)`."""
        texts = [exported.template(argument) for argument in call.args]
        if method in ("system", "system_raw", "getoutput") and texts:
            return self.shell(texts[0], captured=method == "getoutput")
        if method in ("run_line_magic", "magic") and texts:
            python = self._line_magic(" ".join(texts).lstrip("%"))
        elif method == "run_cell_magic" and len(texts) == 3:
            python = self._cell_magic(texts[0], texts[1], texts[2], where)
        else:
            self.notes.append(f"not run: get_ipython().{method}")
            return "None"
        if "\n" not in python and (expression := _as_expression(python)):
            return expression
        return python if call.col_offset == 0 else f"exec({python!r}, globals(), locals())"

    def _mend(self, text: str, number: int) -> str:
        """Return the text with one line turned into Python, or the same text if it cannot be."""
        lines = text.split("\n")
        at = min(number, len(lines)) - 1
        if plain_spaces(lines[at]) != lines[at]:
            # Indentation is mended throughout, or each line would cost a round.
            lines = [re.sub(r"^\s+", lambda m: plain_spaces(m[0]), line) for line in lines]
            lines[at] = plain_spaces(lines[at])
        elif asking := _HELP.fullmatch(lines[at]):
            lines[at] = f"{asking[1]}pass"
        elif magic := transcript.MAGIC.match(lines[at]):
            rest, following = magic["rest"], at + 1
            while rest.endswith("\\") and following < len(lines):
                rest, lines[following] = rest[:-1] + lines[following], ""
                following += 1
            target, sign = magic["target"] or "", magic["sign"]
            captured = bool(target) or sign == "!!"
            python = self._line_magic(rest) if sign == "%" else self.shell(rest, captured)
            lines[at] = magic["indent"] + target + python
        else:
            return textwrap.dedent(text)
        return "\n".join(lines)

    def _line_magic(self, line: str) -> str:
        """Return its Python: an expression, except for `%env` and for a timed statement."""
        magic, _, rest = line.strip().partition(" ")
        rest = rest.strip()
        if magic in _SHELL_ALIASES:
            return self.shell(line)
        if magic in ("sx", "system"):
            return self.shell(rest, captured=True)
        if magic in ("env", "set_env") and rest:
            return _variable(rest)
        if magic in ("time", "timeit", "prun"):
            return _timed(rest, magic)
        if magic in ("run", "cd") and rest:
            self.shell_words.update(rest.split())
            argument = rest.removeprefix("-q ") if magic == "cd" else rest
            return f"{_IPYTHON}.{magic}({argument!r})"
        if magic == "pwd":
            return "__import__('os').getcwd()"
        self.notes.append(f"not run: %{magic[:60]}")
        return "None"


def _as_expression(python: str) -> str | None:
    """Return one expression in brackets and without comments, or None for any other code."""
    match tree_of(python):
        case ast.Module([ast.Expr() as statement]):
            return f"({ast.unparse(statement)})"
    return None


def _expanded(text: str) -> str:
    """Return the Python for a string in which `{...}` and `$name` are filled in."""
    return f"{_IPYTHON}.expand({text!r})" if re.search(r"[{$]", text) else repr(text)


def _variable(line: str) -> str:
    """Return the Python for `%env`."""
    pair = re.match(r"(\w+)(?: *= *| +)(.*)", line)
    if not pair:
        return f"__import__('os').environ.get({line!r})"
    # In this form, the variable and a backend that it chooses are seen before the run.
    return f"__import__('os').environ[{pair[1]!r}] = {_expanded(pair[2])}"


def _timed(line: str, magic: str) -> str:
    """Return the Python for a timing magic. It runs once, unless its times are asked for."""
    code = _TIMING_OPTIONS.sub("", line, count=1)
    options = line.removesuffix(code)
    if magic != "timeit" or not re.search(r"(?<!\S)-[qtc]*o", options):
        return code or "None"
    loops, repeat = (re.search(rf"{letter} ?(\d{{1,9}})", options) for letter in "nr")
    counts = f"{int(loops[1]) if loops else 0}, {int(repeat[1]) if repeat else 7}"
    run = f"lambda names={{**globals(), **locals()}}: exec({code!r}, names)"
    if expression := _as_expression(code):
        run = f"lambda: {expression}"
    return f"{_IPYTHON}.timeit({run}, {counts})"
