"""`cardhive database`."""

import typer

from cardhive.cli import snapshots

app = typer.Typer(name="database")
app.add_typer(snapshots.commands)
