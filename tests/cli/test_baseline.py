import json
from pathlib import Path

import pytest

from tests.cli.samples import BAD, GOOD, HEADER, notebook, write

WRONG = "@mf.model\ndef {}(x: Float32[B, 3]):\n    return x @ x\n"
UPDATE = "--baseline", "known.json", "--update-baseline"


def new(mathflow, *paths, baseline="known.json"):
    outcome = mathflow("check", *(paths or "."), "--baseline", baseline, "--format", "json")
    assert outcome.status == bool(outcome.records)
    return [(record["file"], record["line"]) for record in outcome.records]


def test_only_what_is_new_is_reported(mathflow):
    write("net.py", BAD)
    status, out, _ = mathflow("check", ".", *UPDATE)
    assert status == 0 and out.endswith("no errors (1 more in the baseline)\n")
    assert new(mathflow) == []
    write("net.py", "# A comment.\n\n" + BAD.replace("hidden @ w", "hidden@w") + WRONG.format("f"))
    write("other.py", BAD)
    assert new(mathflow) == [("net.py", 15), ("other.py", 10)]


def test_a_copy_of_a_known_mistake_is_new(mathflow):
    write("net.py", HEADER + WRONG.format("old"))
    mathflow("check", ".", *UPDATE)
    write("net.py", HEADER + WRONG.format("copy") + WRONG.format("old"))
    assert new(mathflow) == [("net.py", 7)]
    write("net.py", HEADER + WRONG.format("renamed"))
    assert new(mathflow) == []


def test_cells_may_move(mathflow):
    notebook(HEADER, WRONG.format("f"), "print 'old'")
    mathflow("check", ".", *UPDATE)
    notebook("# Title", HEADER, "x = 1", "\n" + WRONG.format("f"), "print 'old'")
    assert new(mathflow) == []


def test_the_working_directory_does_not_matter(mathflow, monkeypatch):
    write("app/net.py", BAD)
    mathflow("check", ".", *UPDATE)
    monkeypatch.chdir("app")
    assert new(mathflow, baseline="../known.json") == []


def test_an_update_drops_what_is_mended_or_gone_and_keeps_what_it_did_not_check(mathflow):
    for name in ("mended.py", "gone.py", "other.py"):
        write(name, BAD)
    mathflow("check", ".", *UPDATE)
    write("mended.py", GOOD), Path("gone.py").unlink()
    mathflow("check", "mended.py", *UPDATE)
    assert list(json.loads(Path("known.json").read_text())["files"]) == ["other.py"]


def test_a_missing_file_is_never_excused(mathflow):
    assert mathflow("check", "missing.py", *UPDATE).status == 2


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (GOOD, "is not a mathflow baseline"),
        ("[1]", "is not a mathflow baseline"),
        ('{"mathflow_baseline": 1, "files": {"a.py": [{}]}}', "is damaged"),
        ('{"mathflow_baseline": 2}', "upgrade mathflow"),
    ],
)
def test_another_file_is_not_overwritten(mathflow, content, complaint):
    write("net.py", BAD), write("known.json", content)
    status, _, err = mathflow("check", ".", *UPDATE)
    assert status == 2 and complaint in err
    assert Path("known.json").read_text() == content


@pytest.mark.parametrize("flags", [UPDATE[:2], UPDATE[2:]])
def test_the_baseline_must_be_named_and_exist(mathflow, flags):
    status, _, err = mathflow("check", write("net.py", BAD), *flags)
    assert status == 2 and "--update-baseline" in err
