"""Transpose: coalescing through shared memory, bank conflicts, and a blur built on both."""

from labkernels.labs.transpose import exercises
from labkernels.labs.transpose.benchmarks import BENCHMARKS
from labkernels.labs.transpose.gaussian import blur, blur_picture, test_card
from labkernels.labs.transpose.ladder import transpose

__all__ = ["BENCHMARKS", "blur", "blur_picture", "exercises", "test_card", "transpose"]
