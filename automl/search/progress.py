"""A live status line of the search, in terminals and notebooks."""

import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from automl.search.budget import Budget
from automl.search.recorder import RunRecorder

REFRESH_SECONDS = 0.25

type DrawFunction = Callable[[str, float], None]  # takes the text and the completed fraction


class ProgressLine:
    """A context manager that displays the search's status. `is_enabled=None` enables it in terminals and notebooks."""

    def __init__(self, is_enabled: bool | None, recorder: RunRecorder, budget: Budget) -> None:
        self.is_enabled = is_enabled
        self.recorder = recorder
        self.budget = budget
        self.draw: DrawFunction | None = None
        self.last_refresh_seconds = -math.inf
        self.exit_stack = ExitStack()

    def __enter__(self) -> Self:
        console = Console(stderr=True)
        is_interactive = console.is_terminal or console.is_jupyter
        if is_interactive if self.is_enabled is None else self.is_enabled:
            display = _open_notebook_line() if console.is_jupyter else _open_terminal_bar(console)
            self.draw = self.exit_stack.enter_context(display)
        return self

    def __exit__(self, *_: object) -> None:
        with self.exit_stack:
            if self.draw:
                self.draw(*self._format_status())

    def refresh(self) -> None:
        """Redraw the line, at most once per `REFRESH_SECONDS`."""
        if self.draw and self.budget.get_elapsed_seconds() > self.last_refresh_seconds + REFRESH_SECONDS:
            self.last_refresh_seconds = self.budget.get_elapsed_seconds()
            self.draw(*self._format_status())

    def _format_status(self) -> tuple[str, float]:
        budget = self.budget
        run = self.recorder.run
        trials = self.recorder.trials
        elapsed_seconds = budget.get_elapsed_seconds()
        parts = [] if budget.is_deterministic else [f"{max(budget.total_seconds - elapsed_seconds, 0):.0f} s left"]
        parts.append(f"{len(trials)} trials")
        if scores := [trial.score for trial in trials if trial.score is not None]:
            best_score = max(scores) if run.greater_is_better else min(scores)
            parts.append(f"best {run.metric} {best_score:.5g}")
        fraction = max(elapsed_seconds / budget.total_seconds, len(trials) / (budget.max_trials or math.inf))
        return " | ".join(parts), fraction


@contextmanager
def _open_terminal_bar(console: Console) -> Iterator[DrawFunction]:
    columns = BarColumn(), TextColumn("{task.description}", markup=False)
    with Progress(*columns, console=console, transient=console.is_terminal, auto_refresh=False) as bar:
        task = bar.add_task("starting", total=1)
        yield lambda text, fraction: bar.update(task, completed=fraction, description=text, refresh=True)


@contextmanager
def _open_notebook_line() -> Iterator[DrawFunction]:
    from IPython.display import display  # rich's own bar would need ipywidgets

    line = display({"text/plain": "starting"}, raw=True, display_id=True)
    yield lambda text, _: line.update({"text/plain": text}, raw=True)
