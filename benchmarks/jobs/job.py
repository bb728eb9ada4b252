"""Some calls on one input, and who else can make them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from measure import Contender, Quality


@dataclass(frozen=True)
class Job:
    group: str
    subject: str
    input: str
    data: Callable[[], Any]
    ours: Contender
    # A call is set beside each peer's call of the same name.
    peers: dict[str, Contender] = field(default_factory=dict)
    # Others that are not rivals, such as the same fit on fewer rows.
    yardsticks: dict[str, Contender] = field(default_factory=dict)
    quality: Quality | None = None
    # For calls that no peer has: the operations and the bytes read that one needs, if any.
    work: Callable[[str, Any], tuple[float, float] | None] = lambda call, data: None
    thorough: bool = False  # if so, slow peers are waited for

    @property
    def name(self) -> str:
        return f"{self.group} {self.subject} {self.input}"


def single(name: str, call: Callable[[Any], Any]) -> Contender:
    return lambda data: [(name, lambda: call(data))]
