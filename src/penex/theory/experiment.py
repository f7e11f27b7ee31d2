"""What every experiment provides."""

from collections.abc import Callable, Mapping
from typing import Any, Protocol, TypedDict

from matplotlib.axes import Axes

type Measured = dict[str, Any]
type Panels = dict[str, Callable[[Axes], None]]  # by caption

# The paper's default.
ALPHA = 0.1


class Claim(TypedDict):
    claim: str
    holds: bool
    finding: str


class Experiment(Protocol):
    """Verdicts and figures see only what was measured, so results.json is enough to check them."""

    TITLE: str
    METHOD: str

    @property
    def LEGEND(self) -> Mapping[str, str]: ...

    def measure(self) -> Measured: ...

    def judge(self, measured: Measured) -> list[Claim]: ...

    def panels(self, measured: Measured) -> Panels: ...


def count_along(ax: Axes, label: str) -> None:
    """Make the x axis a logarithmic count of steps."""
    ax.set(xlabel=label, xscale="log")
    ax.minorticks_off()
    ax.xaxis.set_major_formatter("{x:g}")
