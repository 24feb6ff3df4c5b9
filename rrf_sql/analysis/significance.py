"""The paired t-test and Holm's correction."""

import math
from collections.abc import Sequence


def _tails(t: float, df: int) -> float:
    """P(|T| > t), by the finite series that holds for whole degrees of freedom."""
    angle = math.atan(abs(t) / math.sqrt(df))
    term, total = math.cos(angle) if df % 2 else 1.0, 0.0
    for n in range(df % 2, df - 1, 2):
        total += term
        term *= math.cos(angle) ** 2 * (n + 1) / (n + 2)
    inside = math.sin(angle) * total
    return max(0.0, 1 - ((angle + inside) * 2 / math.pi if df % 2 else inside))


def critical_value(n: int) -> float | None:
    """The half-width of a 95% interval for the mean of n values, in standard errors."""
    if n < 2:
        return None
    low, high = 1.9, 13.0
    for _ in range(45):
        middle = (low + high) / 2
        low, high = (middle, high) if _tails(middle, n - 1) > 0.05 else (low, middle)
    return high


def p_value(mean: float, error: float | None, n: int) -> float | None:
    """Two-sided, for n differences with this mean and standard error."""
    if error is None:
        return None
    return _tails(mean / error, n - 1) if error else float(mean == 0)


def holm(p_values: Sequence[float | None]) -> list[float | None]:
    known = sorted((p, position) for position, p in enumerate(p_values) if p is not None)
    adjusted: list[float | None] = [None] * len(p_values)
    highest = 0.0
    for step, (p, position) in enumerate(known):
        adjusted[position] = highest = max(highest, min(1.0, p * (len(known) - step)))
    return adjusted
