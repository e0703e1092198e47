"""Progress bars and notices. They go to standard error, which leaves the output clean."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def bar() -> Progress:
    """A transient bar with the time left. It draws nothing unless on a terminal."""
    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
        console=console,
        transient=True,
        redirect_stdout=False,
        disable=not console.is_terminal,
    )


def track[T](items: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
    with bar() as progress:
        yield from progress.track(items, total, description=description)


@contextmanager
def step(description: str) -> Iterator[None]:
    """Announce work of unknown length, and show that it goes on."""
    console.print(f"{description}...")
    with console.status(""):
        yield
