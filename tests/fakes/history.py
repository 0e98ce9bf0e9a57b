"""A small Keras with a real git history, whose releases and nightlies are built from it."""

import datetime
import os
import subprocess

FEATURES = ("value", "relanded", "merged", "covered", "unseen", "unreleased")
INIT = f"""\
import os, types
BACKEND = os.environ["KERAS_BACKEND"]
if BACKEND in ("jax", "torch"):
    __import__(BACKEND)
backend = types.SimpleNamespace(backend=lambda: BACKEND)
from keras.src.version import __version__
from keras.src import ready
{"".join(f"from keras.src.{name} import {name}{chr(10)}" for name in FEATURES)}
activations = types.SimpleNamespace(relu=abs)
"""


def git(folder, *arguments, date="2024-01-01"):
    moment = f"{date}T12:00:00Z"
    environment = {**os.environ, "GIT_AUTHOR_DATE": moment, "GIT_COMMITTER_DATE": moment}
    command = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.invalid", *arguments]
    return subprocess.run(
        command, cwd=folder, env=environment, check=True, capture_output=True, text=True
    ).stdout.strip()


class History:
    """Every feature returns 1 when it is right."""

    def __init__(self, folder, index):
        self.folder, self.index = folder, index
        self.commits = {}
        self._day = datetime.date(2024, 1, 1)
        self._version = "3.0.5"
        git(folder, "init", "-q", "-b", "master")
        files = {f"keras/src/{name}.py": self._feature(name, "1") for name in FEATURES}
        files |= dict.fromkeys(
            ("keras/src/__init__.py", "keras/src/ready.py", "keras/src/optimizers.py"), ""
        )
        files |= {
            "keras/__init__.py": INIT,
            "pyproject.toml": '[project]\ndependencies = ["numpy"]\n',
        }
        files["keras/_tf_keras/keras/layers.py"] = "from keras import __version__ as NAME\n"
        files["keras/_tf_keras/keras/__init__.py"] = ""
        self.commit("start", files)
        index.add(
            "keras", "2.14.0", self._wheel() | {"keras/src/version.py": "__version__ = '2.14.0'"}
        )
        self._tell()

    def _tell(self):
        self.release("3.0.5")
        self.release("3.5.0")
        self.filler(2)
        self.set("landing", relanded="2 + 0 * len('a change')")
        self.filler(8)
        self.set("rollback", relanded="1")
        self.filler(1)
        self.set("reland", relanded="2 + 0 * len('a change')")
        self.filler(1)
        self.release("3.6.0")

        git(self.folder, "checkout", "-q", "-b", "side")
        self.filler(1)
        self.set("on the side", merged="2")
        self.filler(1)
        git(self.folder, "checkout", "-q", "master")
        self.filler(3)
        hunks = {
            "keras/src/value.py": self._feature("value", "2"),
            "keras/src/extra.py": "unused = 1\n",
        }
        self.commit(
            "Break <b>value</b> (#123)", hunks | {"keras/src/optimizers.py": "tuned = 1\n"}, "break"
        )
        self.filler(2)
        git(self.folder, "merge", "-q", "--no-ff", "-m", "Merge side", "side", date=self._day)
        self.filler(1)
        self.release("3.7.0")

        self.set("cover", covered="{}['missing']")
        self.filler(2)
        self.set("fix", value="1")
        self.set("uncover", covered="2")
        self.filler(1)
        git(self.folder, "checkout", "-q", "-b", "r3.7", "v3.7.0")
        self.commit("fix", {"keras/src/value.py": self._feature("value", "1")}, "backport")
        self.release("3.7.1")
        git(self.folder, "checkout", "-q", "master")
        self.release("3.8.0")

        self.filler(1)
        self.commit("stop importing", {"keras/src/ready.py": "raise ImportError('mid-refactor')\n"})
        self.set("unseen", unseen="2")
        self.commit("import again", {"keras/src/ready.py": ""})
        self.filler(1)
        self.release("3.10.0")
        self.index.add("keras", "3.10.1", self._wheel(), yanked=True)
        self.commit(
            "need helper", {"pyproject.toml": '[project]\ndependencies = ["numpy", "helper"]\n'}
        )
        self.set("unreleased", unreleased="2 + 0 * len(__import__('helper').__version__)")
        git(self.folder, "update-ref", "refs/pull/7/head", self.commits["break"])

    def commit(self, title, files, name=None):
        self._day += datetime.timedelta(days=1)
        for path, text in files.items():
            (self.folder / path).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / path).write_text(text)
        git(self.folder, "add", "-A")
        git(self.folder, "commit", "-q", "-m", title, date=self._day)
        self.commits[name or title] = git(self.folder, "rev-parse", "HEAD")
        if (
            self._day.day % 2
            and title != "start"
            and git(self.folder, "branch", "--show-current") == "master"
        ):
            nightly = f"{self._version}.dev{self._day:%Y%m%d}18"
            self.index.add("keras-nightly", nightly, self._wheel(), ["numpy"], date=self._day)

    def set(self, title, **features):
        self.commit(title, {f"keras/src/{n}.py": self._feature(n, v) for n, v in features.items()})

    def filler(self, count):
        for _ in range(count):
            self.commit(f"filler {self._day}", {f"keras/src/day{self._day:%j}.py": "\n"})

    def release(self, version):
        self._version = version
        self.commit(version, {"keras/src/version.py": f'__version__ = "{version}"\n'})
        git(self.folder, "tag", f"v{version}")
        self.index.add("keras", version, self._wheel(), ["numpy"], date=self._day)

    def _wheel(self):
        return {
            path.relative_to(self.folder).as_posix(): path.read_text()
            for path in self.folder.glob("keras/**/*.py")
        }

    @staticmethod
    def _feature(name, result):
        return f"def {name}():\n    return {result}\n"
