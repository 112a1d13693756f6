"""Running the real mypy, set up as docs/mypy.md says, in each way that the plugin supports."""

import json
import os
import re
import subprocess
import sys
from dataclasses import dataclass
from operator import itemgetter
from pathlib import Path

ROOT = Path(__file__).parents[2]
CONFIGURATION = re.search(r"```toml\n(.*?)```", (ROOT / "docs/mypy.md").read_text(), re.DOTALL)[1]


@dataclass(frozen=True)
class Mypy:
    flags: tuple[str, ...] = ()
    # Folders of packages that `make environment` installs beside the others.
    overlays: tuple[str, ...] = ()

    def execute(self, folder, *arguments, module="mypy"):
        paths = [Path(sys.prefix, overlay) for overlay in self.overlays]
        assert all(path.is_dir() for path in paths), "run `make environment` first"
        configuration = folder / "pyproject.toml"
        if not configuration.exists():
            configuration.write_text(CONFIGURATION)
        return subprocess.run(
            [sys.executable, "-m", module, *arguments],
            cwd=folder,
            env={**os.environ, "PYTHONPATH": os.pathsep.join(map(str, paths))},
            capture_output=True,
            text=True,
            timeout=300,
        )

    def messages(self, folder, *arguments):
        """Check a folder, and return what mypy says of its modules."""
        done = self.execute(folder, "-O", "json", *self.flags, *(arguments or ["."]))
        assert done.returncode in (0, 1) and not done.stderr, done.stdout + done.stderr
        messages = []
        for message in map(json.loads, re.findall(r"^{.*", done.stdout, re.MULTILINE)):
            # mypy folds the notes on an error into its hint, but not those on a note.
            if messages and _follows_a_note(message, messages[-1]):
                hints = messages[-1]["hint"], message["message"]
                messages[-1]["hint"] = "\n".join(filter(None, hints))
            elif message["file"].endswith(".py"):
                messages.append(message)
        return messages


def _follows_a_note(message, last):
    place = itemgetter("file", "line", "column", "code", "severity")
    is_ours = message["code"] in ("tensor-unchecked", "tensor-suspicious")
    return is_ours and message["severity"] == "note" and place(message) == place(last)


NEWEST = Mypy()
OLDEST = Mypy(overlays=("oldest-mypy",))
WORKERS = Mypy(("-n2",))


def write(folder, **modules):
    for name, text in modules.items():
        path = folder / f"{name}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        before = path.stat().st_mtime if path.exists() else 0
        path.write_text(text)
        # mypy takes a file of the same size and the same second for unchanged.
        stamp = max(path.stat().st_mtime, before + 2)
        os.utime(path, (stamp, stamp))


def with_plugin(folder, code):
    """Run some code inside mypy, by way of a second plugin."""
    write(
        folder, probe=f"{code}\nfrom mypy.plugin import Plugin\nplugin = lambda version: Plugin\n"
    )
    plugins = '"mathflow_mypy", "probe.py"'
    (folder / "pyproject.toml").write_text(CONFIGURATION.replace('"mathflow_mypy"', plugins))


def places(messages):
    return sorted((message["file"], message["line"], message["code"]) for message in messages)
