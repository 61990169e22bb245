"""How much memory a fit may use."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from polymargin import parts

_CONTAINER_LIMITS = "/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"


def allowance(max_memory: Any) -> int:
    """`max_memory` in bytes. None means half of what is free, in the machine or its container."""
    if max_memory is None:
        free = int(psutil.virtual_memory().available)
        for path in _CONTAINER_LIMITS:
            with suppress(OSError, ValueError):
                free = min(free, int(Path(path).read_text()) - _own_use())
        return free // 2
    if parts.is_positive(max_memory):
        return int(max_memory)
    if size := re.fullmatch(r"(\d+(?:\.\d+)?) *([KMGT])(I?)B?", str(max_memory).upper()):
        return int(float(size[1]) * (1024 if size[3] else 1000) ** (1 + "KMGT".index(size[2])))
    raise ValueError(
        f"max_memory must be a number of bytes or a size like '2GB'; got {max_memory!r}."
    )


def _own_use() -> int:
    """Without mapped files, which the system can drop."""
    used = psutil.Process().memory_info()
    return int(used.rss - getattr(used, "shared", 0))


def require(needed: int, allowed: int, purpose: str, remedy: str) -> None:
    """Refuse work that would need more than is left."""
    if needed > allowed:
        raise MemoryError(
            f"{purpose} would need about {needed // 10**6 + 1} MB, but only {allowed // 10**6} MB "
            f"are left for it. Raise max_memory, or {remedy}."
        )


def spare(
    allowed: int, needed: int, shape: tuple[int, ...], n_classes: int, other_remedy: str = ""
) -> int:
    """What is left of `allowed` for kernel blocks, or a refusal if that is too little."""
    least = needed + 2**20
    if allowed < least:
        raise MemoryError(
            f"Fitting {shape[0]} rows, {shape[1]} columns and {n_classes} classes needs about "
            f"{least // 10**6 + 1} MB, but only {allowed // 10**6} MB may be used. If the machine "
            f"has it, set max_memory='{least // 10**6 + 1}MB' or more{other_remedy}."
        )
    return allowed - needed
