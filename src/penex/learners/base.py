"""The interface that every family of models implements."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Protocol, Self

from numpy.typing import NDArray

from penex.learners.frontends import Frontend
from penex.training.examples import Examples, Weights
from penex.training.objectives import Trial
from penex.training.validation import Trained

# From encoded rows and the name of a device, if the user chose one, to logits (rows, classes).
Predictor = Callable[[Any, str | None], NDArray[Any]]


class Encoder(Protocol):
    """Preprocessing that is learned, and so must see a split's training rows alone."""

    @classmethod
    def fit(cls, frame: Any, weights: Any = None) -> Self: ...

    def transform(self, frame: Any) -> Any: ...

    def to_json(self) -> dict[str, Any]: ...

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Self: ...


class Context(NamedTuple):
    """Where a fit runs."""

    device: str | None = None  # as the user named it
    threads: int | None = None  # None leaves the process's settings alone
    checkpoint: Path | None = None  # where a long fit may keep its state
    diagnose: bool = False  # whether to record what only a report shows
    baggage: Any = None  # the learner's, on a cluster


@dataclass(frozen=True, kw_only=True)
class Learner(ABC):
    """A family of models. Its fields, which must be JSON, hold its defaults.

    Inputs pass through the `frontend`, then through a fitted `encoder` if there is one, and
    reach `train` and the `predictor` as that left them.
    """

    frontend: Frontend = field(default_factory=Frontend)

    name: ClassVar[str]  # in `families.LEARNERS`, in saved models and in the keys of stored fits
    encoder: ClassVar[type[Encoder] | None] = None
    stacks: ClassVar[bool] = False  # `train` takes many trials at once, and not just one
    prefers_gpu: ClassVar[bool] = False
    resists_noise: ClassVar[bool] = False  # it is too stiff to learn a pattern of wrong labels
    fit_trials: ClassVar[int] = 1  # how many of `trials` a final model tries
    fit_members: ClassVar[int] = 5

    @property
    @abstractmethod
    def title(self) -> str:
        """Completes the sentence "Trained ..."."""

    @property
    def needs_all_cores(self) -> bool:
        """Whether fits run one at a time, and not one on each core."""
        return False

    def sized(self, rows: int, effort: int = 1) -> Self:
        """With the defaults for this many training rows. A final model affords more `effort`."""
        return self

    def trials(self) -> list[Trial]:
        """Settings for a final model, the most promising first."""
        return [Trial(self.name)]

    def baggage(self) -> Any:
        """What `train` needs from this machine's disk. A cluster's workers are sent it once."""
        return None

    def encode(self, encoder: Any, features: Any) -> Any:
        """A frontend's features as `train` and the `predictor` take them."""
        return encoder.transform(features)

    @abstractmethod
    def train(
        self, examples: Examples, trials: Sequence[Trial], seed: int, context: Context
    ) -> list[Trained]:
        """Fit each trial, with a `Validator` to keep its history and choose its best epoch."""

    @abstractmethod
    def predictor(self, weights: Weights) -> Predictor: ...

    def save(self, folder: Path, members: list[Weights]) -> list[Weights]:
        """Write to a new `folder` what the members share, and return what is left of each."""
        self.frontend.save(folder)
        return members

    def to_json(self) -> dict[str, Any]:
        own = {each.name: getattr(self, each.name) for each in fields(self)}
        return {"name": self.name, **own, "frontend": self.frontend.to_json()}
