"""One message and an exit code for whatever goes wrong, and checks that come before the work."""

import errno
import os
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import redirect_stderr, redirect_stdout, suppress
from functools import wraps
from pathlib import Path
from typing import Any

import typer

from sensoradd._archive import check_output, may_write, same_file
from sensoradd._utils import SensorWarning, printable
from sensoradd.cli._output import console


class _GuardedStream:
    """A stream that notes a failed write in `errors`, and drops the output from then on."""

    def __init__(self, stream: Any, errors: list[OSError]) -> None:
        self._stream, self._errors = stream, errors

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._stream, name)
        return _GuardedStream(found, self._errors) if name == "buffer" else found

    def write(self, text: Any) -> int:
        try:
            self._stream.write(text)
            self._stream.flush()
        except OSError as error:
            self._errors.append(error)
            # Python flushes the stream again on exit, and would complain.
            with suppress(OSError), Path(os.devnull).open("wb") as void:
                os.dup2(void.fileno(), self._stream.fileno())
        return len(text)


def plain_errors(command: Callable[..., None]) -> Callable[..., None]:
    """Make a command report each failure in one line on standard error, and exit with 1."""

    @wraps(command)
    def guarded(**options: Any) -> None:
        failed, messages = list[OSError](), []
        out: Any = sys.stdout and _GuardedStream(sys.stdout, failed)
        err: Any = sys.stderr and _GuardedStream(sys.stderr, [])
        with redirect_stdout(out), redirect_stderr(err):
            try:
                # The summary prints these warnings anyway.
                with warnings.catch_warnings(action="ignore", category=SensorWarning):
                    command(**options)
            except (typer.Exit, typer.Abort, typer.BadParameter):
                raise
            except Exception as error:
                if os.environ.get("SENSORADD_DEBUG"):
                    raise
                messages = list(map(_explain, getattr(error, "exceptions", [error])))
            # A pipe that `head` has closed is no failure. On Windows it gives EINVAL.
            faults = [e for e in failed if e.errno not in (errno.EPIPE, errno.EINVAL)]
            messages += [f"Standard output: {fault.strerror}." for fault in faults[:1]]
            for message in messages:
                console(stderr=True).print(f"Error: {printable(message)}", style="red")
        if messages:
            raise typer.Exit(1)

    return guarded


def write_each(writers: Mapping[Path | None, Callable[[Path], Any]]) -> Iterator[Path]:
    """Write and yield each file that was asked for, even after one fails. Then raise if any did."""
    errors = []
    for path in filter(None, writers):
        try:
            writers[path](path)
            yield path
        except Exception as error:
            errors.append(OSError(f"{path}: {_explain(error).removeprefix(f'{path}: ')}"))
            errors[-1].__cause__ = error
    if errors:
        raise ExceptionGroup("Some files were not written.", errors)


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
    for option, path in ((option, path) for option, path in outputs.items() if path is not None):
        try:
            check_output(path, inputs)
        except ValueError as error:
            raise ValueError(f"{option}: {error}") from error
        for rival, other in taken.items():
            if same_file(path, other):
                raise ValueError(f"{option}: {other} is the {rival} file already. Rename one.")
        if path.is_dir():
            raise ValueError(f"{option}: {path} is a folder. Name a file in it.")
        if not path.parent.is_dir():
            raise ValueError(f"{option}: there is no folder {path.parent}. Create it first.")
        if not may_write(path):
            raise ValueError(f"{option}: you may not write {path} or its folder. Save elsewhere.")
        taken[option] = path
