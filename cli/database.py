"""`cardhive database`."""

import typer

from cardhive.cli import moving, snapshots

app = typer.Typer(name="database")
app.add_typer(snapshots.commands)
app.add_typer(moving.database_commands)
