"""A layered layout, from the top down: choose rows, order each row, then straighten the wires."""

from __future__ import annotations

import itertools
import math
from bisect import bisect_right, insort
from collections.abc import Callable
from dataclasses import dataclass, field
from statistics import fmean
from typing import NamedTuple

from mathflow import limits
from mathflow.cli.picture import Box, Picture, Wire

_GAP = 18.0
_ORDERING_SWEEPS = 12
_PLACING_SWEEPS = 40


@dataclass(eq=False, slots=True)
class Point:
    """A box, a wire's label, or with neither a place where a wire passes through a row."""

    row: int
    shows: Box | Wire | None = None
    width: float = 0.0
    # Its place in the row while rows are being ordered, and then the position of its centre.
    x: float = 0.0
    above: list[Point] = field(default_factory=list)
    below: list[Point] = field(default_factory=list)

    def join(self, lower: Point) -> Point:
        self.below.append(lower)
        lower.above.append(self)
        return lower


def lay_out(picture: Picture, measure: Callable[[Box | Wire], float]) -> list[list[Point]]:
    """Return the rows. Those of boxes and those of labels alternate."""
    rows = _rows(picture, measure)
    _order(rows)
    _place(rows)
    return rows


def _ranks(picture: Picture) -> dict[Box, int]:
    """Put each box as early as it can be, and then move weights and the like down to their use."""
    users: dict[Box, list[Box]] = {box: [] for box in picture.boxes}
    for wire in picture.wires:
        users[wire.source] += wire.targets
    ranks = dict.fromkeys(picture.boxes, 0)
    for box in picture.boxes:
        for user in users[box]:
            ranks[user] = max(ranks[user], ranks[box] + 1)
    siblings = {user for fed in users.values() if len(fed) > 1 for user in fed}
    for box in reversed(picture.boxes):
        if users[box] and box not in siblings:
            ranks[box] = min(ranks[user] for user in users[box]) - 1
    return ranks


def _rows(picture: Picture, measure: Callable[[Box | Wire], float]) -> list[list[Point]]:
    boxes = {box: Point(2 * rank, box, measure(box)) for box, rank in _ranks(picture).items()}
    points = list(boxes.values())
    for wire in picture.wires:
        source = boxes[wire.source]
        # A value runs down as one trunk, from which each use branches off.
        points.append(trunk := source.join(Point(source.row + 1, wire, measure(wire))))
        for target in sorted((boxes[box] for box in wire.targets), key=lambda point: point.row):
            while trunk.row < target.row - 1:
                points.append(trunk := trunk.join(Point(trunk.row + 1)))
            trunk.join(target)
        if len(points) > limits.PICTURE_POINTS:
            raise limits.LimitError(f"it is past the limit of {limits.PICTURE_POINTS:,} points")
    rows: list[list[Point]] = [[] for _ in range(max(point.row for point in points) + 1)]
    for point in points:
        rows[point.row].append(point)
    return rows


def _order(rows: list[list[Point]]) -> None:
    """Sort each row by where its neighbours are, up and down, and keep the clearest outcome."""
    best, fewest = [row[:] for row in rows], None
    for row in rows:
        _number(row)
    for sweep in range(_ORDERING_SWEEPS):
        upward = sweep % 2 == 0
        for row in reversed(rows) if upward else rows:
            for point in row:
                neighbours = point.below if upward else point.above
                point.x = fmean(other.x for other in neighbours) if neighbours else point.x
            row.sort(key=lambda point: point.x)
            _number(row)
        for row in rows:
            _swap_neighbours(row)
        crossings = sum(map(_crossings, rows))
        if fewest is None or crossings < fewest:
            best, fewest = [row[:] for row in rows], crossings
        if not crossings:
            break
    rows[:] = best


def _number(row: list[Point]) -> None:
    for index, point in enumerate(row):
        point.x = (index + 0.5) / len(row)


def _swap_neighbours(row: list[Point]) -> None:
    def crossed(left: Point, right: Point) -> int:
        sides = [(left.above, right.above), (left.below, right.below)]
        return sum(a.x > b.x for ones, others in sides for a in ones for b in others)

    for index in range(len(row) - 1):
        left, right = row[index : index + 2]
        if crossed(right, left) < crossed(left, right):
            row[index : index + 2] = right, left
    _number(row)


def _crossings(row: list[Point]) -> int:
    ends: list[float] = []
    count = 0
    for point in row:
        for end in sorted(lower.x for lower in point.below):
            count += len(ends) - bisect_right(ends, end)
            insort(ends, end)
    return count


class _Run(NamedTuple):
    """Neighbours in a row that touch, and so move as one."""

    position: float
    weight: float
    length: int


def _place(rows: list[list[Point]]) -> None:
    for row in rows:
        _settle(row, [(0.0, 1.0)] * len(row))
    for sweep in range(_PLACING_SWEEPS):
        for row in reversed(rows) if sweep % 2 else rows:
            _settle(row, [_pull(point) for point in row])
    _straighten(rows)
    points = list(itertools.chain.from_iterable(rows))
    left = min(point.x - point.width / 2 for point in points)
    for point in points:
        point.x -= left


def _straighten(rows: list[list[Point]]) -> None:
    """Make each long wire run straight down, for as far as there is room."""
    columns = {point: column for row in rows for column, point in enumerate(row)}

    def room(point: Point) -> tuple[float, float]:
        row, column = rows[point.row], columns[point]
        left, right = row[max(column - 1, 0) : column], row[column + 1 : column + 2]
        low = max((p.x + p.width / 2 + _GAP for p in left), default=-math.inf)
        return low, min((p.x - p.width / 2 - _GAP for p in right), default=math.inf)

    done: set[Point] = set()
    for start in columns:
        stretch, (low, high) = [], (-math.inf, math.inf)
        point = start if start.shows is None and start not in done else None
        while point and max(low, room(point)[0]) <= min(high, room(point)[1]) + 1:
            low, high = max(low, room(point)[0]), min(high, room(point)[1])
            stretch.append(point)
            point = next((lower for lower in point.below if lower.shows is None), None)
        for member in stretch:
            member.x = min(max(stretch[0].x, low), high)
        done.update(stretch)


def _pull(point: Point) -> tuple[float, float]:
    """Return where a point's wires draw it, and how hard."""
    pulls = [(other.x, _stiffness(point, other)) for other in (*point.above, *point.below)]
    total = sum(weight for _, weight in pulls)
    return (sum(x * weight for x, weight in pulls) / total, total) if pulls else (point.x, 0.1)


def _stiffness(a: Point, b: Point) -> float:
    # A wire that is nearly straight pulls hardest, so most end up straight and a few bend well.
    return (4 if a.shows is b.shows is None else 1) / (abs(a.x - b.x) + 2)


def _settle(row: list[Point], pulls: list[tuple[float, float]]) -> None:
    """Move each point as near to its goal as its neighbours allow: an isotonic regression."""
    gaps = ((a.width + b.width) / 2 + _GAP for a, b in itertools.pairwise(row))
    offsets = list(itertools.accumulate(gaps, initial=0.0))
    runs: list[_Run] = []
    for (goal, weight), offset in zip(pulls, offsets, strict=False):
        run = _Run(goal - offset, weight, 1)
        while runs and runs[-1].position > run.position:
            left = runs.pop()
            total = left.weight + run.weight
            position = (left.position * left.weight + run.position * run.weight) / total
            run = _Run(position, total, left.length + run.length)
        runs.append(run)
    positions = (run.position for run in runs for _ in range(run.length))
    for point, position, offset in zip(row, positions, offsets, strict=False):
        point.x = position + offset
