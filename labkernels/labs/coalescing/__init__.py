"""Coalescing: strides, offsets, layouts and access widths."""

from labkernels.labs.coalescing import exercises
from labkernels.labs.coalescing.patterns import BENCHMARKS, layout, offset, stride, width

__all__ = ["BENCHMARKS", "exercises", "layout", "offset", "stride", "width"]
