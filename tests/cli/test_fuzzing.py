"""Mutated examples may be refused, but never cause a fault of ours."""

import ast
import copy
import os
import random
from pathlib import Path

import pytest

from mathflow.check.analysis import check_file
from mathflow.check.project import Project

EXAMPLES = sorted((Path(__file__).parents[2] / "examples").glob("*.py"))
MUTANTS = int(os.environ.get("MATHFLOW_MUTANTS", "4"))
ODD_VALUES = "None|0|-1|2.5|'a'|...|[]|()|{}|True|[[1], []]|10**30|tf|tf.int32|lambda: 0|x[None]"


def mutated(tree, rng):
    """Replace, drop or swap a few expressions and statements inside functions and classes."""
    tree = copy.deepcopy(tree)
    definitions = [node for node in tree.body if isinstance(node, ast.FunctionDef | ast.ClassDef)]
    nodes = [node for definition in definitions for node in ast.walk(definition)]
    values = [n for n in nodes if isinstance(n, ast.expr) and is_read(n)]
    lists = [
        v
        for n in nodes
        for k in ("body", "args", "elts")
        if isinstance(v := getattr(n, k, 0), list)
    ]
    for _ in range(rng.randint(1, 3)):
        items, victim = rng.choice([items for items in lists if items]), rng.choice(values)
        if (kind := rng.random()) < 0.1:
            rng.shuffle(items)
        elif kind < 0.25:
            del items[rng.randrange(len(items))]
        else:
            odd = ast.parse(rng.choice(ODD_VALUES.split("|")), mode="eval").body
            donor = copy.deepcopy(odd if kind < 0.6 else rng.choice(values))
            victim.__class__, victim.__dict__ = type(donor), donor.__dict__
    return ast.unparse(tree)


def is_read(node):
    return isinstance(getattr(node, "ctx", ast.Load()), ast.Load)


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)
def test_mutants_cause_no_fault(tmp_path, example):
    tree = ast.parse(example.read_text())
    for seed in range(MUTANTS):
        try:
            source = mutated(tree, random.Random(seed))
        except ValueError:
            continue  # An f-string was given a part that it cannot hold.
        (path := tmp_path / f"mutant_{seed}.py").write_text(source)
        project = Project()
        check_file(project, path)
        faults = [*project.faults, *(e.fault for e in project.expansions.values() if e and e.fault)]
        if faults:
            raise AssertionError(f"{path} causes a fault") from faults[0]
