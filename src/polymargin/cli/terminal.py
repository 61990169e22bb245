"""What the command line says: notes and progress on standard error, results on standard output."""

import json
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

said: list[str] = []  # This run's notes, which JSON and the report repeat.


class UsageError(Exception):
    """The options are at fault, whatever the data."""


def say(message: str) -> None:
    if message not in said:
        said.append(message)
        print(message, file=sys.stderr)


def warn(message: str) -> None:
    """Each batch of a long file may repeat a warning, with other examples after its colon."""
    subject = f"Warning: {message.partition(': ')[0]}"
    if not any(note.startswith(subject) for note in said):
        say(f"Warning: {message}")


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def show(text: str, facts: dict[str, Any], as_json: bool) -> None:
    notes = list(dict.fromkeys([*said, *facts.get("notes", [])]))
    with printing():
        print(json.dumps(facts | {"notes": notes}, indent=1) if as_json else text)


@contextmanager
def printing() -> Iterator[None]:
    """Meets a closed pipe or a full disk here, and not again as Python exits."""
    try:
        yield
        sys.stdout.flush()
    except OSError as fault:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(fault, BrokenPipeError):
            sys.exit(141)  # What a shell reports of any program whose reader has gone.
        raise


@contextmanager
def progress(description: str) -> Iterator[Callable[[str, int, int | None], None]]:
    """A function to call with a description, the work done and its total, if that is known."""
    if not sys.stderr.isatty():
        yield lambda *_: None
        return

    from rich import progress as bars
    from rich.console import Console

    columns = bars.TextColumn("{task.description}"), bars.BarColumn(), bars.TimeElapsedColumn()
    console = Console(file=sys.stderr, soft_wrap=True)
    with bars.Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(description, total=None)
        yield lambda text, done, total: bar.update(
            task, description=text, completed=done, total=total
        )
