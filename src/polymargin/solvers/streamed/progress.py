"""How much a descent has yet to gain, judged by what it has gained."""

from bisect import bisect_left

# From this many passes, a descent is slow enough to stall for a while and then go on.
_SLOW = 40


class Progress:
    def __init__(self, has_kink: bool) -> None:
        self._least_steps = 2 + has_kink
        self._gains: list[float] = []
        self._trail: list[tuple[int, float]] = []

    def restart(self) -> None:
        """The model has changed, so earlier promises no longer compare."""
        self._gains = []

    def left(self, n_passes: int, objective: float, gain: float) -> float:
        """Twice the gains to come, if they go on shrinking as they have. `gain` is the next one."""
        gains = self._gains
        gains.append(gain)
        self._trail.append((n_passes, objective))
        if len(gains) < self._least_steps or not gain:
            return max(30, 3 * n_passes) * gain
        span = max(len(gains) // 3, 1)
        recent, earlier = sum(gains[-span:]), sum(gains[-2 * span : -span])
        rate = min(recent / earlier, 0.9)
        lately = self._trail[bisect_left(self._trail, (0.75 * n_passes, 0.0))][1] - objective
        return max(2 * recent * rate / (1 - rate), 2 * gain, lately * (n_passes > _SLOW))
