"""Limits on input, set above real use. Past one, input is refused before work starts."""

MAX_ROWS = 10_000_000
MAX_CELLS = 250_000_000
"""Cells in a table that is read from a file or made from logs."""
MAX_COLUMNS = 500
"""Columns in one sensor."""
MAX_CATEGORIES = 256
"""Categories in one column."""
MAX_SENSOR_CATEGORIES = 2_000
"""Categories in all of one sensor's columns together."""
MAX_CLASSES = 100
MAX_SPLITS = 500
MAX_MAGNITUDE = 1e100
"""Largest reading; sums of squares of larger ones could overflow."""
