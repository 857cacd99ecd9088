"""The tensor-core rungs and `ops.matmul`, beside cuBLAS."""

from labkernels.experiments import benchmark
from labkernels.labs.matmul.products import op_benchmark
from labkernels.labs.tensor_cores.batches import batched
from labkernels.labs.tensor_cores.ladder import tensor_cores

_OTHER_SHAPES = (
    *((side,) * 3 for side in (2048, 2056, 2200, 2504, 3000, 5000, 6144)),
    (2048, 8192, 4096),
    (7000, 2104, 3608),
    (4104, 4104, 2048),
)
_SMALL_BATCH_TARGETS = {8: {"device copy": 0.8}, 16: {"CuPy": 5.0, "PyTorch": 5.0}, 32: {"device copy": 0.8}}

BENCHMARKS = [
    benchmark.of_setting(tensor_cores, {"cuBLAS": 0.42}, variant="WMMA, pipelined", size=4096),
    benchmark.of_setting(tensor_cores, {"cuBLAS": 0.58}, variant="mma.sync", size=4096),
    *(op_benchmark(tensor_cores, "float16", {"cuBLAS": 1.0}, m=side, n=side, k=side) for side in (4096, 8192)),
    *(op_benchmark(tensor_cores, "float16", {"cuBLAS": 0.85}, m=m, n=n, k=k) for m, n, k in _OTHER_SHAPES),
    *(op_benchmark(tensor_cores, "float16", {}, m=side, n=side, k=side) for side in (4097, 1024, 256)),
    *(
        op_benchmark(batched, "float16", targets, batch=2**26 // side**2, m=side, n=side, k=side)
        for side, targets in _SMALL_BATCH_TARGETS.items()
    ),
]
