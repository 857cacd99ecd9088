"""What several test files share."""

import os
import subprocess
import sys
from pathlib import Path

from labkernels import Kernel, labs
from labkernels.experiments import Experiment, Knob, Launch, Variant, blocks_for, noise
from labkernels.gpu.device import MIB, Device

ROOT = Path(__file__).parents[1]
LESSONS = sorted((ROOT / "notebooks").glob("*.ipynb"))
EXPERIMENTS = [experiment for name in labs.names() for experiment in labs.load(name).experiments]
EXERCISES = [exercise for name in labs.names() for exercise in labs.load(name).exercises]
SMALL_GPU = Device("Test GPU", 75, 14, MIB, 3000 * MIB, "test driver")

SCALE = """
// Doubles an array.
__global__ void scale(float* out, const float* a, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) out[i] = 2 * a[i];
}"""


def scaling(source=SCALE, **changes):
    """A small experiment, declared as a user would."""

    def launch(s):
        return Launch(Kernel(source, "scale"), blocks_for(s.n, s.block), s.block, ("out", "a", s.n))

    declaration = {
        "name": "scaling",
        "title": "Doubling",
        "knobs": [Knob("block", (32, 256, 2048)), Knob("n", (1 << 16, 1 << 22))],
        "variants": [Variant("plain", launch)],
        "problem": lambda s, gpu: {"n": s.n},
        "awkward": [{"n": 1}, {"n": 1001}],
        "inputs": lambda p, xp: {"a": noise(xp, (p.n,))},
        "reference": lambda p, xp, x: {"out": 2 * x["a"]},
        "work": lambda p: 8 * p.n,
    }
    return Experiment(**{**declaration, **changes})


def python(*args, cwd=None, **environment):
    return subprocess.run(
        [sys.executable, *map(str, args)],
        cwd=cwd,
        env={**os.environ, **environment},
        capture_output=True,
        encoding="utf-8",
        timeout=300,
    )
