"""Reads users' files for the command line, so its messages name the command's options.

A file becomes a `Table` of untyped cells (`files`, `header`, `layout`). Columns are typed only when
they are asked for (`numbers`, `words`, `times`): by `read_study` for a run, by `read_new_rows` for
a saved model, and by `log_files` for logs. None of this is public API; from Python, use pandas.
"""

from sensoradd.cli._tables.files import Reader
from sensoradd.cli._tables.new_rows import read_new_rows
from sensoradd.cli._tables.study import Roles, Study, read_study
