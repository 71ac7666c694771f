"""The default fusion, `Joint`. Start reading at `fusion.py`, and then at `cross_fit.py`."""
