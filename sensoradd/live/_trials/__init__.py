"""Trials on a stream: sensors are switched on one at a time, and kept if they prove a gain."""
