"""The memory hierarchy, discovered by measurement."""

from labkernels.labs.memory_hierarchy import exercises
from labkernels.labs.memory_hierarchy.bandwidths import FMA_PEAK, cache_bandwidth, in_flight, intensity, stream
from labkernels.labs.memory_hierarchy.latencies import cache_levels, latency, operations
from labkernels.labs.memory_hierarchy.published import PUBLISHED_BANDWIDTH, PUBLISHED_LATENCY

__all__ = [
    "FMA_PEAK",
    "PUBLISHED_BANDWIDTH",
    "PUBLISHED_LATENCY",
    "cache_bandwidth",
    "cache_levels",
    "exercises",
    "in_flight",
    "intensity",
    "latency",
    "operations",
    "stream",
]
