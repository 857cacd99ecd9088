"""Other people's measurements of other GPUs, to set beside ours."""

import pandas as pd

PUBLISHED_LATENCY = pd.DataFrame(
    [("V100", 28, 212, None, 434), ("A100", 33, 206, 400, 552)], columns=["gpu", "L1", "L2", "far L2", "DRAM"]
).assign(unit="cycles", source="published: RRZE-HPC/gpu-benches")

PUBLISHED_BANDWIDTH = pd.DataFrame(
    [("P100", 1853, 505), ("V100", 5027, 763)], columns=["gpu", "64 KiB a multiprocessor", "DRAM"]
).assign(unit="GB/s", source="published: UoB-HPC/cachebw")
