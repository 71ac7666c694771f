"""A stream on a budget, whose sensors are installed and paid for by the reading."""
