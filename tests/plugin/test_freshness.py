"""After any edit the verdict is right, whatever mypy has kept from before."""

import re
import shutil

import pytest

from tests.plugin.running import NEWEST, OLDEST, WORKERS, places, write

NET = """\
import mathflow as mf
from mathflow import Float32
from helpers import step

@mf.model
def net(x: Float32[2, 3]) -> Float32[2, 3]:
    offset = [1.0, 2.0, 3.0] - [1.0, 1.0, 1.0]
    return step(x) + offset
"""
HELPERS = """\
from typing import Any
import settings

def step(x: Any) -> Any:
    return {}
"""
ENTRY = """\
from typing import Any
import mathflow as mf

@mf.model
def entry(x: mf.Float32[{}]) -> Any:
    return x
"""
PLAIN_ENTRY = "from typing import Any\ndef entry(x: Any) -> Any: ...\n"
SCRIPT = """\
import tensorflow as tf
from helpers import step

def main():  # type: ignore[no-untyped-def]
    step(tf.ones([2, 3])) @ tf.ones([3, 1])
"""
PROJECT = {
    "net": NET,
    "helpers": HELPERS.format("x[:, : settings.WIDTH]"),
    "settings": "from base import WIDTH as WIDTH\n",
    "base": "WIDTH = 3\n",
    "library": PLAIN_ENTRY,
    "relay": "from typing import Any\nfrom library import entry\ngo: Any = entry\n",
    "app": "from relay import go\ndef main() -> None:\n    go([1.0, 2.0])\n",
    "script": SCRIPT,
}
IN_NET, IN_APP = ("net.py", 8, "tensor-shape"), ("app.py", 3, "tensor-shape")
IN_SCRIPT = "script.py", 5, "tensor-shape"
# Each edit, and all that is wrong after it. None changes what mypy sees of the importers.
EDITS = [
    ({}, []),
    ({"base": "WIDTH = 2\n", "library": ENTRY.format(3)}, [IN_APP, IN_NET, IN_SCRIPT]),
    ({}, [IN_APP, IN_NET, IN_SCRIPT]),
    ({"helpers": HELPERS.format("x * settings.WIDTH"), "library": ENTRY.format(2)}, []),
    ({"helpers": HELPERS.format("x[:, :2]")}, [IN_NET, IN_SCRIPT]),
]


@pytest.mark.parametrize("mypy", [NEWEST, OLDEST, WORKERS], ids=["newest", "oldest", "workers"])
def test_the_cache_is_never_stale(tmp_path, mypy):
    write(tmp_path, **PROJECT)
    for edit, wrong in EDITS:
        write(tmp_path, **edit)
        assert places(mypy.messages(tmp_path)) == wrong, edit


@pytest.mark.parametrize("mypy", [NEWEST, OLDEST], ids=["newest", "oldest"])
def test_the_daemon_is_never_stale(tmp_path, mypy):
    write(tmp_path, **PROJECT)
    try:
        for edit, wrong in EDITS:
            write(tmp_path, **edit)
            done = mypy.execute(tmp_path, "run", "--timeout", "120", ".", module="mypy.dmypy")
            found = re.findall(r"^(\S+):(\d+): error: .*\[(.*)\]$", done.stdout, re.MULTILINE)
            assert sorted((file, int(line), code) for file, line, code in found) == wrong, done
            assert done.returncode == bool(wrong), done
    finally:
        mypy.execute(tmp_path, "stop", module="mypy.dmypy")


def test_the_cache_is_used_when_whole_and_rebuilt_when_damaged(tmp_path):
    def checked_again():
        log = NEWEST.execute(tmp_path, "-v", ".").stderr
        return "Metadata fresh for net" not in log

    write(tmp_path, **PROJECT)
    assert checked_again()
    assert not checked_again()
    write(tmp_path, base="WIDTH = 2\n")
    (tmp_path / ".mypy_cache/mathflow/net").write_text("[1, {")
    assert places(NEWEST.messages(tmp_path)) == [IN_NET, IN_SCRIPT]
    write(tmp_path, base="WIDTH = 3\n")
    (tmp_path / ".mypy_cache/mathflow/net").unlink()
    assert places(NEWEST.messages(tmp_path)) == []


def test_a_copied_cache_is_held_to_the_files_of_the_copy(tmp_path):
    write(tmp_path / "original", **PROJECT)
    assert places(NEWEST.messages(tmp_path / "original")) == []
    copy = shutil.copytree(tmp_path / "original", tmp_path / "copy")
    assert "Metadata fresh for net" in NEWEST.execute(copy, "-v", ".").stderr
    write(copy, base="WIDTH = 2\n")
    assert places(NEWEST.messages(copy)) == [IN_NET, IN_SCRIPT]
