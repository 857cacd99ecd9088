"""Kernels as students write them, and what an H100 made of them.

In hardware/students/*.cu, a line `// case NAME: grid, block, shared_mem, (arguments)` starts a
source of its own, whose kernel is `k`. To record a file afresh, on a machine with Nsight Compute:

    python tests/student_cases.py tests/hardware/students/FILE.cu
"""

import csv
import itertools
import json
import re
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np

from labkernels import Kernel
from labkernels.gpu import discovery

FILES = sorted(Path(__file__).with_name("hardware").glob("students/*.cu"))
METRICS = {
    f"{counter}_{direction}_{quantity}": metric.format(op)
    for direction, op in (("load", "ld"), ("store", "st"))
    for counter, quantity, metric in (
        ("global", "requests", "l1tex__t_requests_pipe_lsu_mem_global_op_{}.sum"),
        ("global", "sectors", "l1tex__t_sectors_pipe_lsu_mem_global_op_{}.sum"),
        ("shared", "requests", "smsp__sass_inst_executed_op_shared_{}.sum"),
        ("shared", "wavefronts", "l1tex__data_pipe_lsu_wavefronts_mem_shared_op_{}.sum"),
        ("shared", "conflicts", "l1tex__data_bank_conflicts_pipe_lsu_mem_shared_op_{}.sum"),
    )
}


class Case(NamedTuple):
    name: str
    kernel: Kernel
    launch: str

    def arguments(self):
        """Grid, block, fresh arguments and shared_mem."""
        random = np.random.RandomState(1)  # the one generator whose stream NumPy never changes
        makers = {
            "z": lambda n, dtype="f4": np.zeros(n, dtype),
            "f": lambda n, dtype="f4", low=-1, high=1: random.uniform(low, high, n).astype(dtype),
            "i": lambda n, high=100, dtype="i4": random.randint(0, high, n).astype(dtype),
            "bits": lambda n, dtype="u4": np.frombuffer(random.bytes(n * np.dtype(dtype).itemsize), dtype).copy(),
            "np": np,
        }
        grid, block, shared_mem, args = eval(self.launch, makers)
        return grid, block, args, shared_mem

    def outputs(self, args):
        parameters = self.kernel.compile(80).parameters
        return {f"{self.name}/{p.name}": args[p.position] for p in parameters if p.is_pointer and not p.is_const}


def cases(path):
    sections = re.findall(r"^// case (\w+): (.*?)\n(.*?)(?=^// case |\Z)", path.read_text("utf-8"), re.M | re.S)
    return [Case(name, Kernel(source, "k"), launch) for name, launch, source in sections]


def _compile(case):
    for arch in (80, 90):
        case.kernel.compile(arch)


def _run_on_the_gpu(path):
    import cupy

    outputs = {}
    for case in cases(path):
        grid, block, args, shared_mem = case.arguments()
        args = [cupy.asarray(arg) if isinstance(arg, np.ndarray) else arg for arg in args]
        case.kernel(grid, block, args, shared_mem)
        outputs |= {name: array.get() for name, array in case.outputs(args).items()}
    np.savez_compressed(path.with_suffix(".npz"), **outputs)


def _record(path):
    with ProcessPoolExecutor() as pool:
        list(pool.map(_compile, cases(path)))
    profiler = ["ncu", "--clock-control=none", "--csv", "--page=raw", "--print-units=base", "--kernel-name=k"]
    command = [*profiler, f"--metrics={','.join(METRICS.values())}", sys.executable, __file__, path, "run"]
    report = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.splitlines()
    _units, *rows = csv.DictReader(itertools.dropwhile(lambda line: not line.startswith('"ID"'), report))
    counters = {
        case.name: {name: int(float(row[metric].replace(",", ""))) for name, metric in METRICS.items()}
        for case, row in zip(cases(path), rows, strict=True)
    }
    lines = ",\n".join(f"{json.dumps(name)}: {json.dumps(counts)}" for name, counts in counters.items())
    path.with_suffix(".json").write_text(f'{{"gpu": "{discovery.live_device().name}", "counters": {{\n{lines}\n}}}}\n')


if __name__ == "__main__":
    (_run_on_the_gpu if sys.argv[2:] == ["run"] else _record)(Path(sys.argv[1]))
