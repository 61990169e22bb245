"""The progress bar of a fit."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def reporter(verbose: bool, expected_steps: int) -> Iterator[Callable[[str], None]]:
    """A function to call with a description after each step. The bar stretches if steps overrun."""
    if not verbose:
        yield lambda _: None
        return

    from rich import progress
    from rich.console import Console

    columns = (
        progress.TextColumn("{task.description}"),
        progress.BarColumn(),
        progress.TimeElapsedColumn(),
    )
    with progress.Progress(*columns, console=Console(stderr=True), redirect_stdout=False) as bar:
        task = bar.add_task("starting", total=expected_steps)

        def report(description: str) -> None:
            done = bar.tasks[0].completed + 1
            bar.update(
                task, description=description, completed=done, total=max(expected_steps, done + 1)
            )

        yield report
        bar.update(task, description="fitted", completed=1, total=1)
