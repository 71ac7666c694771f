"""Reads users' files for the command line, so its messages name the command's options."""

from sensoradd.cli._tables.labelled import ColumnRoles, LabelledTable, Roles, read_study
from sensoradd.cli._tables.opening import Reader
