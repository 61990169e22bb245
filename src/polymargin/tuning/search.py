"""A pattern search for the lowest score on the lattice of (log₂ gamma, log₂ 1/alpha).

Both are measured from a start that suits the data. The search has no grid to fall off: it goes on
while the score improves, up to limits that no useful model reaches.
"""

from collections.abc import Callable
from typing import NamedTuple


class Point(NamedTuple):
    """Doublings of gamma and of 1/alpha."""

    narrowness: int
    freedom: int


START = Point(0, 0)
_LIMIT = 14
# A smaller relative gain is noise, and chasing it leads to extreme, slow models.
_GAIN = 0.002
# A score within this share of the best may be on a plateau with something better beyond.
_PLATEAU = 0.02
# Good settings lie along a valley in which a wider kernel needs more freedom.
_MOVES = Point(0, 2), Point(0, -2), Point(1, 0), Point(-1, 0), Point(-1, 2), Point(1, -2)


class Search:
    """Scores each point at most once, and remembers the best."""

    def __init__(self, score: Callable[[Point, Point], float]) -> None:
        """`score` is given a point and the best one so far, whose solution is a good start."""
        self._score = score
        self.best = START
        self.scores = {START: score(START, START)}

    def run(self, *, tune_width: bool) -> Point:
        """Stride outwards to find the right region, then take small steps while they gain."""
        if tune_width:
            self._stride(START, Point(-2, 2), patience=0)
            self._stride(START, Point(2, 0), patience=3)
        self._stride(self.best, Point(0, 2), patience=1 if tune_width else 3)
        moves = [move for move in _MOVES if tune_width or move.narrowness == 0]
        while move := next((move for move in moves if self._improves(_add(self.best, move))), None):
            moves.insert(0, moves.pop(moves.index(move)))
        return self.best

    def _stride(self, point: Point, move: Point, patience: int) -> None:
        """Repeat `move` while it gains, and for `patience` more steps across a plateau."""
        n_idle = 0
        while n_idle <= patience:
            point = _add(point, move)
            n_idle = 0 if self._improves(point) else n_idle + 1
            if not self.scores.get(point, float("inf")) <= (1 + _PLATEAU) * self.scores[self.best]:
                return

    def _improves(self, point: Point) -> bool:
        if point in self.scores or max(map(abs, point)) > _LIMIT:
            return False
        self.scores[point] = self._score(point, self.best)
        if self.scores[point] < (1 - _GAIN) * self.scores[self.best]:
            self.best = point
        return self.best == point


def _add(point: Point, move: Point) -> Point:
    return Point(point.narrowness + move.narrowness, point.freedom + move.freedom)
