"""From an edit to its diagnostics, over the language server: `python -m benchmarks editing`.

Pyrefly is measured beside it if it is on the PATH. It reads PyTorch's types only if that is
installed, and otherwise has less to do.
"""

import ast
import importlib.util
import json
import math
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks import Figure
from benchmarks.checking import best_usage, compile_package
from benchmarks.scripts import SCRIPT
from mathflow.check.syntax.source import parses

_GPT2 = Path(__file__).parents[1] / "examples" / "gpt2.py"
_TORCH_GPT2 = Path(__file__).with_name("torch_gpt2.txt")
_OTHER_FILES = 2_000
_ALONE = "an edit of gpt2.py"
_ROUNDS = 4
_EDITS = 30
_EDITS_FOR_MEMORY = 1_000
_MATHFLOW = [sys.executable, "-m", "mathflow", "lsp"]


class Editor:
    """A client with one open file, which it breaks and mends in turn."""

    def __init__(self, command: list[str], file: Path, text: str, right: str, wrong: str) -> None:
        assert text.count(right) == 1
        file.write_text(text)
        self._uri, self._version = file.as_uri(), 0
        self._texts = text, text.replace(right, wrong)
        line = text[: text.index(right)].count("\n")
        self._start = len("".join(text.splitlines(keepends=True)[:line]))
        pipe, nowhere = subprocess.PIPE, subprocess.DEVNULL
        self._server = subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=nowhere, cwd=file.parent
        )
        folders = [{"uri": file.parent.as_uri(), "name": "project"}]
        hello = {"processId": None, "capabilities": {}, "workspaceFolders": folders}
        self._send(id=0, method="initialize", params={**hello, "rootUri": folders[0]["uri"]})
        while self._receive().get("id") != 0:
            pass
        self._send(method="initialized", params={})
        opened = {"uri": self._uri, "languageId": "python", "version": 0, "text": text}
        self._send(method="textDocument/didOpen", params={"textDocument": opened})
        self._reports_when_right = len(self._diagnostics())

    def __enter__(self) -> "Editor":
        return self

    def __exit__(self, *_: object) -> None:
        self._server.kill()
        self._server.communicate()

    def edit(self) -> float:
        """Return the milliseconds that an edit takes. Each also moves the lines below it."""
        is_wrong = self._version % 2 == 0
        text, comments = self._texts[is_wrong], f"# {self._version}\n" * (1 + self._version % 3)
        start = time.perf_counter()
        self._change(text[: self._start] + comments + text[self._start :])
        while (len(self._diagnostics()) > self._reports_when_right) != is_wrong:
            pass
        return 1000 * (time.perf_counter() - start)

    def keystroke(self, text: str) -> float:
        start = time.perf_counter()
        self._change(text)
        self._diagnostics()
        return 1000 * (time.perf_counter() - start)

    def latency(self) -> float:
        """Return the median for the edits that break the file or that mend it, the slower."""
        times = [self.edit() for _ in range(_EDITS)]
        return max(statistics.median(times[::2]), statistics.median(times[1::2]))

    def megabytes(self) -> float:
        return int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(self._server.pid)])) / 1e3

    def _change(self, text: str) -> None:
        self._version += 1
        document = {"uri": self._uri, "version": self._version}
        change = {"textDocument": document, "contentChanges": [{"text": text}]}
        self._send(method="textDocument/didChange", params=change)

    def _send(self, **message: object) -> None:
        body = json.dumps({"jsonrpc": "2.0", **message}).encode()
        self._server.stdin.write(b"Content-Length: %d\r\n\r\n%b" % (len(body), body))
        self._server.stdin.flush()

    def _receive(self) -> dict:
        headers = dict(line.split(b":") for line in iter(self._header, b""))
        return json.loads(self._server.stdout.read(int(headers[b"Content-Length"])))

    def _header(self) -> bytes:
        return self._server.stdout.readline().strip()

    def _diagnostics(self) -> list[dict]:
        while True:
            message = self._receive()
            is_report = message.get("method") == "textDocument/publishDiagnostics"
            if is_report and message["params"]["uri"] == self._uri:
                return message["params"]["diagnostics"]


def half_typed(text: str) -> Iterator[str]:
    """Yield the text with each line of each method cut off at every third place, if it parses."""
    classes = (node for node in ast.parse(text).body if isinstance(node, ast.ClassDef))
    methods = (node for cls in classes for node in cls.body if isinstance(node, ast.FunctionDef))
    lines = text.split("\n")
    for statement in (statement for method in methods for statement in method.body):
        at = statement.lineno - 1
        for end in range(statement.col_offset + 1, len(lines[at]), 3):
            if parses(cut := "\n".join([*lines[:at], lines[at][:end], *lines[at + 1 :]])):
                yield cut


def write_package(folder: Path) -> None:
    """Write modules that all import the package, which imports them all, and `gpt2` too."""
    (package := folder / "zoo").mkdir()
    names = [f"part_{number}" for number in range(_OTHER_FILES)]
    imports = "".join(f"from zoo import {name}\n" for name in names)
    (package / "__init__.py").write_text(f"import gpt2\n{imports}")
    for number, name in enumerate(names):
        (package / f"{name}.py").write_text("import zoo\n" + SCRIPT.format(width=8 + number))


def run() -> Iterator[Figure]:
    compile_package()
    peer = "import tensorflow"
    gpt2 = _GPT2.read_text(), "transpose_b=True) * q", "transpose_a=True) * q"
    script = SCRIPT.format(width=16), "(shape[-1], shape[-1])", "(shape[-1], 3)"
    with tempfile.TemporaryDirectory() as place:
        folders = [Path(place, name).resolve() for name in ("small", "large", "linked", "torch")]
        for folder in folders:
            folder.mkdir()
        small, large, linked, torch = folders
        write_package(linked)
        for number in range(_OTHER_FILES):
            (large / f"script_{number}.py").write_text(SCRIPT.format(width=8 + number))

        cases = {
            _ALONE: (small / "gpt2.py", *gpt2),
            f"among {_OTHER_FILES:,} files": (large / "gpt2.py", *gpt2),
            "in a cycle of imports with as many": (
                linked / "gpt2.py",
                gpt2[0] + "import zoo\n",
                *gpt2[1:],
            ),
            "a Keras script among as many": (large / "script.py", *script),
        }
        # A shared machine has slow spells, so each side is given the best of interleaved rounds.
        best = dict.fromkeys([peer, *cases], math.inf)
        for _ in range(_ROUNDS):
            best[peer] = min(best[peer], 1000 * best_usage({peer: ["-c", peer]}, 1)[peer].seconds)
            for name, case in cases.items():
                with Editor(_MATHFLOW, *case) as editor:
                    best[name] = min(best[name], editor.latency())
        yield from (Figure(name, "ms", best[name], peer, best[peer], 1 / 50) for name in cases)

        with Editor(_MATHFLOW, small / "gpt2.py", *gpt2) as editor:
            drafts = list(half_typed(gpt2[0]))
            rounds = [list(map(editor.keystroke, drafts)) for _ in range(2)]
        times = sorted(map(min, *rounds))
        name = f"{len(drafts)} half-typed lines"
        yield Figure(f"{name}, median", "ms", statistics.median(times), peer, best[peer], 1 / 50)
        yield Figure(f"{name}, slowest", "ms", times[-1], peer, best[peer], None)

        cold = best_usage({"cold": ["-m", "mathflow", "check", str(_GPT2)]}, _ROUNDS)["cold"]
        yield Figure(
            "a cold check, whole process", "ms", 1000 * cold.seconds, peer, best[peer], None
        )

        if pyrefly := shutil.which("pyrefly"):
            (torch / "pyrefly.toml").touch()
            edits = _TORCH_GPT2.read_text(), "self.split_heads(query)", "self.split_heads(query, 1)"
            with Editor([pyrefly, "lsp"], torch / "gpt2.py", *edits) as editor:
                name = "Pyrefly" if importlib.util.find_spec("torch") else "Pyrefly, no torch"
                yield Figure(_ALONE, "ms", best[_ALONE], name, editor.latency(), None)

        with Editor(_MATHFLOW, small / "gpt2.py", *gpt2) as editor:
            sizes = []
            for number in range(_EDITS_FOR_MEMORY):
                editor.edit()
                sizes += [editor.megabytes()] if number % 10 == 0 else []
        # The collector makes a sawtooth, so its peaks are compared.
        early, late = max(sizes[: len(sizes) // 4]), max(sizes)
        name = f"memory over {_EDITS_FOR_MEMORY:,} edits"
        yield Figure(name, "MB", late, "the first quarter", early, 1.1)
