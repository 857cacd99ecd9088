"""Reduction: many values into one."""

from labkernels.labs.reduction import exercises
from labkernels.labs.reduction.ladder import BENCHMARKS, summation

__all__ = ["BENCHMARKS", "exercises", "summation"]
