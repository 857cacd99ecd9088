"""Start here: a first kernel against the CPU, and divergence."""

from labkernels.labs.start_here import exercises
from labkernels.labs.start_here.emulator_speed import BENCHMARKS
from labkernels.labs.start_here.first_kernels import divergence, saxpy

__all__ = ["BENCHMARKS", "divergence", "exercises", "saxpy"]
