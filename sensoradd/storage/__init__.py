"""Files that outlive a process. They hold data only: opening one runs no code from it."""

from sensoradd.storage._journal import read_journal

__all__ = ["read_journal"]
