"""One message and an exit code for whatever goes wrong, and checks that come before the work."""

import errno
import os
import warnings
from collections.abc import Callable, Mapping
from functools import wraps
from pathlib import Path
from typing import ParamSpec

import typer

from sensoradd._archive import check_output, may_write, same_file
from sensoradd._utils import SensorWarning, printable
from sensoradd.cli._output import console, guarded_streams

P = ParamSpec("P")


class _OutputError(Exception):
    """Some outputs could not be written. Each argument is the message about one."""


def plain_errors(command: Callable[P, None]) -> Callable[P, None]:
    """Make a command report each failure in one line on standard error, and exit with 1.

    A reader that closes standard output early, as `head` does, is no failure.
    """

    @wraps(command)
    def guarded(*args: P.args, **kwargs: P.kwargs) -> None:
        with guarded_streams() as stdout_errors:
            messages = []
            try:
                # The summary prints these warnings anyway.
                with warnings.catch_warnings(action="ignore", category=SensorWarning):
                    command(*args, **kwargs)
            except (typer.Exit, typer.Abort, typer.BadParameter):
                raise
            except Exception as error:
                if os.environ.get("SENSORADD_DEBUG"):
                    raise
                messages = list(error.args) if type(error) is _OutputError else [_explain(error)]
            # On Windows, a write to a closed pipe gives EINVAL.
            faults = [e for e in stdout_errors if e.errno not in (errno.EPIPE, errno.EINVAL)]
            messages += [f"Standard output: {fault.strerror}." for fault in faults[:1]]
            for message in messages:
                console(stderr=True).print(f"Error: {printable(message)}", style="red")
        if messages:
            raise typer.Exit(1)

    return guarded


def write_each(writers: Mapping[str, Callable[[], None]]) -> None:
    """Call the writer of every named output, even after one fails. Then raise if any did."""
    errors, messages = [], []
    for name, write in writers.items():
        try:
            write()
        except Exception as error:
            errors.append(error)
            messages.append(f"{name}: {_explain(error).removeprefix(f'{name}: ')}")
    if errors:
        raise _OutputError(*messages) from errors[0]


def _explain(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename and error.strerror:
        return f"{error.filename}: {error.strerror}."
    if isinstance(error, ValueError | TypeError | OSError | ImportError):
        return " ".join(str(error).split())
    if isinstance(error, MemoryError):
        return "There is not enough memory. Pass fewer rows or columns."
    return f"{error!r}. This is a fault in sensoradd; set SENSORADD_DEBUG=1 to see where."


def check_outputs(outputs: Mapping[str, Path | None], *inputs: Path | None) -> None:
    """Raise unless each option's file can be written without harm to any other file."""
    taken: dict[str, Path] = {}
    for option, path in outputs.items():
        if path is None:
            continue
        try:
            check_output(path, inputs)
        except ValueError as error:
            raise ValueError(f"{option}: {error}") from error
        for rival, other in taken.items():
            if same_file(path, other):
                raise ValueError(
                    f"{option} would overwrite {other}, which is the {rival} file. Rename it."
                )
        if path.is_dir():
            raise ValueError(f"{option}: {path} is a folder. Name a file in it.")
        if not path.parent.is_dir():
            raise ValueError(f"{option}: there is no folder {path.parent}. Create it first.")
        if not may_write(path):
            raise ValueError(f"{option}: you may not write {path} or its folder. Save elsewhere.")
        taken[option] = path
