"""A user's project, with a build backend of its own so that nothing need be downloaded."""

import textwrap

BACKEND = """
import pathlib, tomllib, zipfile

def build_wheel(folder, *_, **__):
    project = tomllib.loads(pathlib.Path("pyproject.toml").read_text())["project"]
    stem = f"{project['name']}-{project['version']}"
    lines = [f"Name: {project['name']}", f"Version: {project['version']}"]
    lines += [f"Requires-Dist: {line}" for line in project["dependencies"]]
    with zipfile.ZipFile(f"{folder}/{stem}-py3-none-any.whl", "w") as wheel:
        for path in pathlib.Path("src").rglob("*.py"):
            wheel.write(path, path.relative_to("src"))
        wheel.writestr(f"{stem}.dist-info/METADATA", "\\n".join(["Metadata-Version: 2.1", *lines]))
        wheel.writestr(f"{stem}.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\n")
        wheel.writestr(f"{stem}.dist-info/RECORD", "")
    return f"{stem}-py3-none-any.whl"
"""


def package(name="mylib", version="1.0", dependencies=(), code="", more=""):
    settings = f"""
        [build-system]
        requires = []
        build-backend = "backend"
        backend-path = ["."]

        [project]
        name = "{name}"
        version = "{version}"
        dependencies = {list(dependencies)}  # Chosen with care.
    """
    return {
        "pyproject.toml": textwrap.dedent(settings) + textwrap.dedent(more),
        "backend.py": BACKEND,
        f"src/{name}/__init__.py": textwrap.dedent(code),
    }
