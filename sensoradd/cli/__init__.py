"""The `sensoradd` command and its subcommands."""

import io
import os
import sys

import typer

from sensoradd import __version__
from sensoradd.cli import _demo, _prepare, _run_command, _service, _simulate
from sensoradd.cli._errors import plain_errors
from sensoradd.cli._options import with_option_groups

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
_STUDY = _prepare.prepare, _run_command.run, _service.predict, _service.evaluate
for command in (_demo.demo, *_STUDY, _simulate.simulate):
    app.command()(plain_errors(with_option_groups(command)))


def _version(asked: bool) -> None:
    if asked:
        typer.echo(f"sensoradd {__version__}")
        raise typer.Exit


@app.callback()
def _root(_: bool = typer.Option(False, "--version", callback=_version, help="Show it.")) -> None:
    """Add sensors one at a time, learn when to stop, and keep the fewest that rank well."""


def main() -> None:
    """Run the command line."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # A name may not fit the terminal's encoding.
        sys.stdout.reconfigure(errors="backslashreplace")
    # On Windows, typer would expand a pattern of columns into file names. Only ~ is wanted.
    args = list(map(os.path.expanduser, sys.argv[1:])) if sys.platform == "win32" else sys.argv[1:]
    app(args, prog_name="sensoradd")
