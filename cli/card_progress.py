"""A progress bar for each reader."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn


@contextmanager
def bars(readers: Sequence[str], steps: int) -> Iterator[Callable[[str, str], None]]:
    """Yields what to call as a reader begins a step. The bars show only on a terminal."""
    console = Console(stderr=True)
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.fields[step]}", markup=False),
    )
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as it:
        tasks = {name: it.add_task(name, total=steps, step="waiting") for name in readers}
        begun = set()

        def begin(reader: str, step: str) -> None:
            it.update(tasks[reader], advance=reader in begun, step=step)
            begun.add(reader)

        yield begin
