"""Tells scikit-learn's callbacks, and a progress bar, how a fit is going."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from loadstone._data.progress import counting_beside_bar
from loadstone._native import core

# The core calls it after each iteration, with a function that gives the present parameters. It
# returns whether to stop.
Watcher = Callable[[Callable[[], Any]], bool]


class Monitor:
    """To a callback, a fit is a run of tasks. An "iteration" has a model that can be scored.

    The other tasks are named for the stage that the core is in, and end at most a twentieth of a
    second apart. A callback that asks to stop in one of those is obeyed at the next iteration.
    """

    def __init__(self, estimator: Any, context: Any, task: dict[str, Any]) -> None:
        self.state_of: Callable[[Any], dict[str, Any]] = dict  # makes a value a fitted estimator's
        self.is_watched = False
        self._estimator, self._context, self._task = estimator, context, task
        self._show: Callable[[str], None] | None = None
        self._stops, self._stage, self._iterations = False, "fitting", 0

    def watcher(self, value_of: Callable[[Any], Any]) -> Watcher | None:
        """What to give the core. `value_of` makes a model's value from the core's parameters."""

        def watch(parameters: Callable[[], Any]) -> bool:
            self._iterations += 1
            self._end_task("iteration", lambda: self.state_of(value_of(parameters())))
            return self._stops

        return watch if self.is_watched else None

    @contextmanager
    def listening(self, with_bar: bool) -> Iterator[None]:
        self.is_watched = True
        with ExitStack() as stack:
            if with_bar:
                self._show = stack.enter_context(_bar(type(self._estimator).__name__))
            stack.enter_context(_heard_by(self._end_task))
            yield

    def _end_task(self, name: str, state: Callable[[], dict[str, Any]] | None = None) -> None:
        if state is None and name != self._stage:
            self._stage, self._iterations = name, 0
        if self._show:
            self._show(self._stage + f", iteration {self._iterations:,}" * (self._iterations > 0))
        task = self._context.subcontext(task_name=name)
        known = {"estimator": self._estimator} | self._task
        with _heard_by(None):  # a callback may fit models of its own
            task.call_on_fit_task_begin(**known)
            ended = task.call_on_fit_task_end(reconstruction_attributes=state, **known)
        self._stops |= bool(ended)


@contextmanager
def _heard_by(listener: Callable[[str], None] | None) -> Iterator[None]:
    before = core.listen(listener)
    try:
        yield
    finally:
        core.listen(before)


@contextmanager
def _bar(title: str) -> Iterator[Callable[[str], None]]:
    """On standard error. How long a fit will take is not known, so the bar only pulses."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TimeElapsedColumn

    columns = title, BarColumn(12), TimeElapsedColumn(), "{task.description}", "{task.fields[rows]}"
    with Progress(*columns, console=Console(stderr=True), redirect_stdout=False) as bar:
        task = bar.add_task("starting", total=None, rows="")
        with counting_beside_bar(lambda count: bar.update(task, rows=count)):
            yield lambda stage: bar.update(task, description=stage)
        bar.update(task, total=1, completed=1, description="done")
