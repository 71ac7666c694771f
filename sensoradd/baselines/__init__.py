"""The published methods beside the controller, and the tools that came with them."""

from sensoradd.baselines._explain import Explanation, explain

__all__ = ["Explanation", "explain"]
