"""Per-sensor models that learn by row or by batch, with missing cells and categories.

Any river or scikit-learn classifier can stand in for them as `model=`.
"""

from sensoradd.models._chunks import ChunkEnsemble
from sensoradd.models._incremental import GaussianNB, Ramp

__all__ = ["ChunkEnsemble", "GaussianNB", "Ramp"]
