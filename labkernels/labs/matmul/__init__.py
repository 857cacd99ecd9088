"""Matrix multiplication in float32."""

from labkernels.labs.matmul import exercises
from labkernels.labs.matmul.ladder import BENCHMARKS, matmul

__all__ = ["BENCHMARKS", "exercises", "matmul"]
