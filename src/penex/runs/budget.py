"""How much work a run does, and how that shrinks to meet a time limit."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from penex.errors import InputError
from penex.learners.base import Context
from penex.learners.network import Network
from penex.learners.tasks import Features, Task

_WRITING_SECONDS = 4.0  # kept back for the statistics, the report and leaving
_PLANNED_SHARE = 0.8  # of the time left, since the estimate is rough
_PROBE_SECONDS = 0.3


class Budget(NamedTuple):
    epochs: int
    trials: int  # for each loss
    repeats: int  # seeds, folds or members

    def cut_from(self, wished: "Budget") -> list[str]:
        """A note on what the time limit took, if anything."""
        cuts = [
            f"{name} from {a} to {b}"
            for name, a, b in zip(self._fields, wished, self, strict=True)
            if a != b
        ]
        return [f"To meet the time limit, penex cut {', '.join(cuts)}."] if cuts else []


@dataclass(frozen=True)
class Clock:
    started: float = field(default_factory=time.monotonic)
    limit: float | None = None

    def elapsed(self) -> float:
        return time.monotonic() - self.started

    def left(self) -> float:
        return math.inf if self.limit is None else self.limit - _WRITING_SECONDS - self.elapsed()

    def deadline(self, share: float = 1.0) -> float | None:
        """The moment when this share of the time left will have passed."""
        return None if self.limit is None else time.monotonic() + share * self.left()

    def too_short(self, needed: float | None = None) -> InputError:
        advice = (
            "more"
            if needed is None
            else f"at least {math.ceil(1.3 * (self.elapsed() + needed + _WRITING_SECONDS))}"
        )
        return InputError(
            f"`time_limit` {self.limit:g} is too short for this data; allow {advice} seconds."
        )


def shrink(budget: Budget, seconds: Callable[[Budget], float], clock: Clock) -> Budget:
    """The largest budget that the time left allows."""
    for smaller in _ever_smaller(budget):
        if seconds(smaller) <= _PLANNED_SHARE * clock.left():
            return smaller
    if seconds(smaller) > clock.left():
        raise clock.too_short(seconds(smaller))
    return smaller


def _ever_smaller(budget: Budget) -> Iterator[Budget]:
    """Each part shrinks to a size that still makes a fair study before any goes further."""
    yield budget
    floors = [
        ("epochs", budget.epochs // 2),
        ("trials", 3),
        ("repeats", 3),
        ("epochs", 3),
        ("trials", 1),
        ("epochs", 1),
        ("repeats", 1),
    ]
    for part, floor in floors:
        while (size := getattr(budget, part)) > max(floor, 1):
            budget = budget._replace(**{part: size - 1})
            yield budget


def pace(task: Task, learner: Network, features: Features, context: Context) -> float:
    """The seconds that one fit spends on one training row in one epoch."""
    examples, rows = task.prepare(features)[1], learner.batch_size
    for attempt in range(20):
        sample = replace(
            examples, train=examples.train[:rows], validation=examples.validation[: 1 + rows // 4]
        )
        start = time.perf_counter()
        replace(learner, epochs=1).train(sample, task.trials, 0, context)
        seconds = time.perf_counter() - start
        if attempt and (seconds > _PROBE_SECONDS or rows >= len(examples.train)):
            break  # the first attempt only warms up
        rows *= 3
    return seconds / len(sample.train) / len(task.trials)
