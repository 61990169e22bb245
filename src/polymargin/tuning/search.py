"""A pattern search for the lowest score on the lattice of (log₂ gamma, log₂ 1/alpha).

Both are measured from a start that suits the data. The search has no grid to fall off: it goes on
while the score improves, up to limits that no useful model reaches.
"""

import math
from collections.abc import Callable
from typing import NamedTuple


class Point(NamedTuple):
    """Doublings of gamma and of 1/alpha."""

    narrowness: int
    freedom: int

    @property
    def richness(self) -> int:
        """About constant along the valley of models that fit equally closely."""
        return self.freedom + 2 * self.narrowness


class Result(NamedTuple):
    """How good the model at a point is, and how large."""

    score: float
    size: int


START = Point(0, 0)
NARROWEST, _FREEST = 14, 30
_WIDEST = -8  # By here the Gaussian is a low polynomial, and a wider one is the same model.
# A smaller relative gain is noise, and chasing it leads to extreme, slow models.
_GAIN = 0.002
# A score within this share of the best may be on a plateau with something better beyond.
_PLATEAU = 0.02
# A model that grows this fast has begun to memorise rows, and a long step further is very slow.
_GROWTH = 1.25
# Good settings lie along a valley in which a wider kernel needs more freedom.
_MOVES = Point(0, 2), Point(0, -2), Point(1, 0), Point(-1, 0), Point(-1, 2), Point(1, -2)


class Search:
    """Tries each point at most once, and remembers the best."""

    def __init__(
        self,
        attempt: Callable[[Point, Point], Result],
        least_gain: float = 0.0,
        narrowest: int = NARROWEST,
        negligible: float = 0.0,
    ) -> None:
        """`attempt` is given a point, and the best one so far to start from and compare with.

        A richer model must gain `least_gain` besides, and any must gain more than `negligible`.
        """
        self._attempt, self._least_gain = attempt, least_gain
        self._negligible, self.best = negligible, START
        self._too_narrow = narrowest + 1
        self.results = {START: attempt(START, START)}

    @staticmethod
    def gains(score: float, rival: float, share: float = _GAIN) -> bool:
        """Whether `score` beats `rival` by a share of its size. Any number beats NaN."""
        return score + share * abs(score) < (math.inf if math.isnan(rival) else rival)

    def explore(self, *, tune_width: bool, tune_alpha: bool) -> None:
        """Stride outwards to find the right region."""
        if tune_width:
            self._stride(START, Point(-2, 2 * tune_alpha), patience=0)
            self._stride(START, Point(2, 0), patience=3)
        if tune_alpha:
            self._stride(self.best, Point(0, 2), patience=1 if tune_width else 3)

    def refine(self, *, tune_width: bool, tune_alpha: bool) -> Point:
        """Take small steps while they gain."""
        moves = [
            move
            for move in _MOVES
            if (tune_width or not move.narrowness) and (tune_alpha or not move.freedom)
        ]
        while move := next((move for move in moves if self._improves(_add(self.best, move))), None):
            moves.insert(0, moves.pop(moves.index(move)))
        return self.best

    def _stride(self, point: Point, move: Point, patience: int) -> None:
        """Repeat `move` while it gains, and for `patience` more steps across a plateau."""
        n_idle = 0
        while n_idle <= patience:
            previous, point = self.results[point], _add(point, move)
            n_idle = 0 if self._improves(point) else n_idle + 1
            result = self.results.get(point)
            if (
                result is None
                or self.gains(self.results[self.best].score, result.score, _PLATEAU)
                or result.size > _GROWTH * previous.size
            ):
                return

    def _improves(self, point: Point) -> bool:
        if (
            point in self.results
            or abs(point.freedom) > _FREEST
            or not _WIDEST <= point.narrowness < self._too_narrow
        ):
            return False
        best = self.results[self.best]
        result = self.results[point] = self._attempt(point, self.best)
        toll = max(self._least_gain * (point.richness > self.best.richness), self._negligible)
        if self.gains(result.score + toll, best.score):
            self.best = point
        elif point.narrowness > self.best.narrowness and result.size > 2 * best.size:
            self._too_narrow = point.narrowness
        return self.best == point


def _add(point: Point, move: Point) -> Point:
    return Point(point.narrowness + move.narrowness, point.freedom + move.freedom)
