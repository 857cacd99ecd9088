"""The labs. Each is one folder: its kernels, its experiments and their recordings."""

import importlib
import pkgutil
import runpy
from dataclasses import dataclass
from pathlib import Path

from labkernels.errors import InvalidSetting
from labkernels.experiments import Exercise, Experiment
from labkernels.experiments.benchmark import Benchmark


@dataclass(frozen=True)
class Lab:
    name: str
    experiments: list[Experiment]
    benchmarks: list[Benchmark]
    exercises: list[Exercise]


def names() -> list[str]:
    return [module.name for module in pkgutil.iter_modules(__path__) if module.ispkg]


def load(name: str) -> Lab:
    """A shipped lab by its name or its lesson's, or a lab of one's own by the path of its Python file."""
    shipped = name.lower().removesuffix(".ipynb").lstrip("0123456789_")
    if name.endswith(".py") and Path(name).is_file():
        declared = runpy.run_path(str(Path(name).resolve()))
    elif shipped in names():
        declared = vars(importlib.import_module(f"{__name__}.{shipped}"))
    else:
        raise InvalidSetting(f"There is no lab {name!r}. Name one of {', '.join(names())}, or a Python file.")
    experiments = list(dict.fromkeys(value for value in declared.values() if isinstance(value, Experiment)))
    if not experiments:
        raise InvalidSetting(f"{name} declares no Experiment.")
    candidates = {**declared, **getattr(declared.get("exercises"), "__dict__", {})}.values()
    exercises = [value for value in candidates if isinstance(value, Exercise)]
    return Lab(name, experiments, declared.get("BENCHMARKS", []), exercises)
