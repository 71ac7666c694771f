"""Files that outlive a process. They hold data only: opening one runs no code from it."""
