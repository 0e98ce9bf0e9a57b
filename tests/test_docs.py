import re
import shlex
import shutil
import subprocess
import sys
import tomllib

import pytest

from kerasect.cli import parser
from kerasect.model.record import Record
from kerasect.scripts import about
from tests.conftest import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
_, COMMANDS = parser.build()
TEXTS = [page.read_text() for page in PAGES] + [command.epilog for command in COMMANDS.values()]
EXAMPLES = sorted(
    {
        line
        for text in TEXTS
        for line in re.findall(
            r"(?m)^(?:\$ | *)kerasect ((?:" + "|".join(COMMANDS) + r")\b(?:'[^'\n]*'|[^#>|\n])*)",
            text,
        )
    }
)
OFFLINE = [
    line
    for line in EXAMPLES
    if re.match("pin|check|cache|doctor|show nan", line)
    and not re.search(r"--verify|--live|\.venv|^check *$", line)
]


@pytest.mark.parametrize("line", EXAMPLES)
def test_every_documented_command_parses(line):
    assert parser.parse(shlex.split(line))[0] == line.split()[0]


@pytest.mark.parametrize("line", OFFLINE)
def test_documented_commands_that_need_no_tensorflow_run(new_user, line):
    new_user.write("requirements.txt", "keras==3.4.1\ntensorflow==2.17.1")
    new_user.write("train.py", "import keras")
    new_user.write("uv.lock", '[[package]]\nname = "keras"\nversion = "3.7.0"')
    (new_user.folder / "tests").symlink_to(ROOT / "tests")
    done = new_user(*shlex.split(line))
    complaints = [text for text in done.err.splitlines() if "has silent faults" not in text]
    assert (done.code, complaints) == (int(line.startswith("check")), [])


def test_the_reference_names_every_option_field_and_probe():
    manual = "".join(TEXTS[: len(PAGES)])
    flags = {
        action.option_strings[0]
        for command in COMMANDS.values()
        for action in command._actions
        if action.option_strings
    }
    names = [*(flags - {"-h"}), *Record.__dataclass_fields__, *about.built_in()]
    assert [name for name in names if not re.search(f"[` ]{name}[` ,:]", manual)] == []


def test_links_between_pages_hold():
    links = [
        (page, link)
        for page in PAGES
        for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    ]
    assert links
    assert [link for page, link in links if not (page.parent / link).exists()] == []


def test_the_noxfile_declares_the_packages_dependencies():
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    assert set(about.read((ROOT / "noxfile.py").read_text(), "").dependencies) == {
        line.partition(">")[0] for line in declared
    }


def test_inside_needs_only_the_standard_library():
    imported = {
        name
        for path in (ROOT / "src/kerasect/inside").glob("*.py")
        for name in re.findall(r"(?m)^ *(?:import|from) (\w+)", path.read_text())
    }
    assert imported <= sys.stdlib_module_names


def test_completion(user, tmp_path):
    line = "kerasect bisect xla"
    env = {
        "_ARGCOMPLETE": "1",
        "COMP_LINE": line,
        "COMP_POINT": str(len(line)),
        "_ARGCOMPLETE_STDOUT_FILENAME": str(tmp_path / "words"),
    }
    user(env=env)
    assert (tmp_path / "words").read_text().split() == ["xla_amp"]
    assert "complete" in user("completion", "bash").out


@pytest.mark.skipif(not shutil.which("actionlint"), reason="no actionlint")
def test_the_workflow_is_clean():
    done = subprocess.run(
        ["actionlint", *ROOT.glob(".github/workflows/*")], cwd=ROOT, capture_output=True, text=True
    )
    assert (done.returncode, done.stdout) == (0, "")
