"""The `sensoradd` command. Each subcommand has a module of its own."""

import typer

from sensoradd.cli import _demo

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.command("demo")(_demo.demo)


@app.callback()
def _root() -> None:
    """Add sensors one at a time, learn when to stop, and keep the fewest that rank well."""


def main() -> None:
    """Run the command line."""
    app(prog_name="sensoradd")
