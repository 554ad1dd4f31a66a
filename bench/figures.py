"""What a row reports, and how its samples become one figure."""

import operator
import statistics
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Literal

SAMPLES = 5
COMPARISONS = {"<": operator.lt, "<=": operator.le, ">=": operator.ge}

Sample = Callable[[], Sequence[float]]


@dataclass(frozen=True)
class Figure:
    what: str
    value: float
    unit: str
    comparison: Literal["<", "<=", ">="]
    target: float
    reference: str

    @property
    def met(self) -> bool:
        return bool(COMPARISONS[self.comparison](self.value, self.target))

    def __str__(self) -> str:
        digits = 0 if self.value == int(self.value) else 3 if self.value < 10 else 1
        value = f"{self.value:,.{digits}f}{self.unit}"
        target = f"{self.comparison} {self.target:,g}{self.unit}"
        return f"{'met' if self.met else 'SHORT':<6}{self.what:<26}{value:>12}  {target:<15}{self.reference}"


def columns(samples: Iterable[Sequence[float]]) -> list[float]:
    return [statistics.median(column) for column in zip(*samples, strict=True)]


def medians(sample: Sample) -> list[float]:
    """The median of each value. A sample holds a figure and its reference, so both meet the same load."""
    return columns(sample() for _ in range(SAMPLES))


def staggered_medians(sample: Sample, seconds_apart: float) -> list[float]:
    """`medians` for samples that mostly sleep, and so can overlap."""
    with ThreadPoolExecutor(SAMPLES) as pool:
        running = []
        for _ in range(SAMPLES):
            running.append(pool.submit(sample))
            time.sleep(seconds_apart)
        return columns(future.result() for future in running)


def require(holds: object, otherwise: str) -> None:
    """A figure counts only if the work behind it was done."""
    if not holds:
        raise RuntimeError(otherwise)


def wait_until(holds: Callable[[], object], what: str, seconds: float = 300) -> None:
    deadline = time.monotonic() + seconds
    while not holds():
        require(time.monotonic() < deadline, f"waited {seconds} s for {what}")
        time.sleep(0.02)
