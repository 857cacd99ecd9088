"""Tensor cores: float16 in, float32 sums."""

from labkernels.labs.tensor_cores import exercises
from labkernels.labs.tensor_cores.accuracy import accumulation_error
from labkernels.labs.tensor_cores.batches import batched
from labkernels.labs.tensor_cores.benchmarks import BENCHMARKS
from labkernels.labs.tensor_cores.ladder import tensor_cores

__all__ = ["BENCHMARKS", "accumulation_error", "batched", "exercises", "tensor_cores"]
