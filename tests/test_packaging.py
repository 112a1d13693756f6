"""The package as a user gets it: built, and installed outside the checkout."""

import shutil
import subprocess
import sys
import sysconfig
import tomllib
import venv
import zipfile
from importlib.metadata import requires
from pathlib import Path

import pytest
import yaml
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.plugin.running import CONFIGURATION

ROOT = Path(__file__).parents[1]
PACKAGES = [ROOT / "src/mathflow", ROOT / "plugin/mathflow_mypy"]
NET = """\
import mathflow as mf
from mathflow import Float32

@mf.model
def net(x: Float32[1, 2]) -> Float32[1, 1]:
    return x @ {}
"""


def run(*command, cwd, status=0):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=300)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """A git repository of the files as they are now, committed or not."""
    folder = tmp_path_factory.mktemp("repository")
    for package in PACKAGES:
        shutil.copytree(package, folder / package.relative_to(ROOT))
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    git = "git", "-c", "user.name=a", "-c", "user.email=a@example.com", "-c", "commit.gpgsign=false"
    for step in (["init"], ["add", "."], ["commit", "--no-verify", "-m", "Add the package"]):
        run(*git, *step, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def wheel(repository, tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    # `build` makes the wheel from the source distribution, and so tests that too.
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, cwd=repository)
    (built,) = folder.glob("*.whl")
    return built


def install(requirement, folder):
    """Install into a new environment that borrows the dependencies, and return its scripts."""
    home = folder / "environment"
    venv.create(home, symlinks=True)
    (packages,) = home.glob("lib/*/site-packages")
    # Python reads no .pth file in a folder that one adds, so the checkout stays out of sight.
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    options = "--no-deps", "--no-index", "--no-build-isolation", "--ignore-installed"
    run(home / "bin/python", "-m", "pip", "install", *options, requirement, cwd=folder)
    found = run(home / "bin/python", "-c", "import mathflow; print(mathflow.__file__)", cwd=folder)
    assert Path(found.strip()).is_relative_to(packages)
    (folder / "pyproject.toml").write_text(CONFIGURATION)
    (folder / "right.py").write_text(NET.format("[[3.0], [4.0]]"))
    (folder / "wrong.py").write_text(NET.format("[[3.0, 4.0]]"))
    return home / "bin"


def test_the_wheel_holds_both_packages_with_their_data(wheel):
    shipped = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
    files = {
        path.relative_to(package.parent).as_posix()
        for package in PACKAGES
        for path in package.rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }
    assert shipped == files
    assert {"mathflow/py.typed", "mathflow_mypy/py.typed", "mathflow/ops/catalogue.json"} <= shipped


def test_the_wheel_works_outside_the_checkout(wheel, tmp_path):
    scripts = install(wheel, tmp_path)
    call = "from right import net; print(net([[1, 2]]).numpy())"
    assert "[[11.]]" in run(scripts / "python", "-c", call, cwd=tmp_path)
    run(scripts / "mathflow", "check", "wrong.py", cwd=tmp_path, status=1)
    errors = run(scripts / "python", "-m", "mypy", "right.py", "wrong.py", cwd=tmp_path, status=1)
    assert "wrong.py:6: error: cannot multiply" in errors and "Found 1 error" in errors


def test_a_git_url_works_outside_the_checkout(repository, tmp_path):
    scripts = install(f"git+{repository.as_uri()}", tmp_path)
    run(scripts / "mathflow", "check", "right.py", cwd=tmp_path)
    assert "tensor-shape" in run(scripts / "mathflow", "check", "wrong.py", cwd=tmp_path, status=1)


def test_the_oldest_releases_that_are_allowed_are_those_that_are_tested():
    allowed = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    tested = (ROOT / "requirements/oldest.txt").read_text().splitlines()[1:]
    assert sorted(f"{line.replace('>=', '==')}.0" for line in allowed) == tested


def test_the_pre_commit_hook_lists_all_that_its_libraries_require():
    (hook,) = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())
    pending = ["ipython", "pathspec"]
    while pending:
        name = pending.pop()
        assert name in hook["additional_dependencies"]
        needs = map(Requirement, requires(name) or [])
        pending += (canonicalize_name(n.name) for n in needs if not n.marker or n.marker.evaluate())
