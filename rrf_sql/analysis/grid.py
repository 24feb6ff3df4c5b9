"""The settings that `tune` tries, and how it prefers a plateau to a spike."""

import math
import random
from collections.abc import Iterator, Mapping, Sequence

MAX_WEIGHTINGS = 300
K_VALUES = (1, 2, 5, 10, 20, 40, 60, 100, 200, 500)

Weights = tuple[float, ...]


def _splits(total: int, parts: int) -> Iterator[tuple[int, ...]]:
    if parts == 1:
        yield (total,)
        return
    for first in range(total + 1):
        yield from ((first, *rest) for rest in _splits(total - first, parts - 1))


def weightings(lists: int) -> list[Weights]:
    """Equal weights, each list alone, and mixtures: a whole lattice while that is small, else a fixed sample."""
    found: dict[Weights, None] = {(1.0,) * lists: None}
    found |= dict.fromkeys(tuple(float(n == alone) for n in range(lists)) for alone in range(lists))
    for steps in (20, 10, 6):
        if math.comb(steps + lists - 1, lists - 1) <= MAX_WEIGHTINGS:
            mixtures = (split for split in _splits(steps, lists) if len(set(split)) > 1)
            return [*(found | dict.fromkeys(tuple(round(part / steps, 3) for part in split) for split in mixtures))]
    draws = random.Random(0)
    while len(found) < MAX_WEIGHTINGS:
        skew = 1 + len(found) % 4 * lists / 4
        raw = [draws.random() ** skew for _ in range(lists)]
        found[tuple(round(10 * value / max(raw)) / 10 for value in raw)] = None
    return list(found)


def weight_kernel(points: Sequence[Weights]) -> list[dict[int, float]]:
    """For each weighting, how much each nearby one counts towards its smoothed value."""
    shares = [[weight / sum(point) for weight in point] for point in points]
    kernel = []
    for own in shares:
        distances = [math.dist(own, other) for other in shares]
        width = max(0.1, sorted(distances)[min(2, len(distances) - 1)] / 2)
        kernel.append({n: math.exp(-((gap / width) ** 2) / 2) for n, gap in enumerate(distances) if gap < 2.5 * width})
    return kernel


def k_kernel() -> list[dict[int, float]]:
    return [
        {m: 1 if m == n else 0.5 for m in (n - 1, n, n + 1) if 0 <= m < len(K_VALUES)} for n in range(len(K_VALUES))
    ]


def stable_best(values: Sequence[float], kernel: Sequence[Mapping[int, float]], preferred: int = 0) -> int:
    """The point whose neighbourhood does best. Ties go to the point's own value, then to `preferred`."""

    def merit(n: int) -> tuple[float, float, bool]:
        smoothed = sum(values[m] * share for m, share in kernel[n].items()) / sum(kernel[n].values())
        return round(smoothed, 12), round(values[n], 12), n == preferred

    return max(range(len(values)), key=merit)
