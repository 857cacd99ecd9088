"""A launch as a standalone CUDA program."""

import hashlib
import os
import textwrap
from collections.abc import Sequence
from pathlib import Path
from string import Template
from typing import Any

import numpy as np

from labkernels import arguments, regions
from labkernels.arguments import Shape
from labkernels.compiler import pasted
from labkernels.compiler.signature import Parameter
from labkernels.errors import ArgumentValueError
from labkernels.files import write_atomically
from labkernels.kernel import C_TYPES, REFERENCE_ARCH, Kernel, Launch

_MOST_LISTED = 1 << 16  # elements; a longer array is filled at random within its range
_SEAL = "// Exported by labkernels. Checksum of the text above: "


def export(
    path: str | os.PathLike[str], kernel: Kernel, grid: Shape, block: Shape, args: Sequence[Any], shared_mem: int = 0
) -> Path:
    """Write a `.cu` file that nvcc builds: it allocates, launches, checks for errors and times the kernel."""
    path, parameters = Path(path), kernel.compile(REFERENCE_ARCH).parameters
    grid, block, shared_mem = Launch(kernel, grid, block, (), shared_mem).configuration
    bound = arguments.bind(kernel.name, parameters, args)
    contents, placed = regions.gather(parameters, bound)
    owners = {
        arg.region: p
        for p, arg in reversed(list(zip(parameters, placed, strict=True)))
        if isinstance(arg, regions.Pointer)
    }
    names = {region: f"d_{owner.name.replace(' ', '')}" for region, owner in owners.items()}
    template = Template(Path(__file__).with_name("program.cu.in").read_text(encoding="utf-8"))
    program = template.substitute(
        file=path.name.replace("\n", " "),
        options="".join(f" {option}" for option in kernel.unit.options),
        defines="".join(f"#define {name} {value}\n" for name, value in kernel.unit.defines),
        source=pasted.device_part(kernel.source, kernel.name).strip("\n"),
        arrays="\n".join(
            _array(names[i], contents[i], bound[owner.position].dtype) for i, owner in sorted(owners.items())
        ),
        name=kernel.name,
        grid=", ".join(map(str, grid)),
        block=", ".join(map(str, block)),
        shared=shared_mem,
        arguments=", ".join(_argument(p, arg, names) for p, arg in zip(parameters, placed, strict=True)),
        reports="\n".join(
            f'  {names[region]}.report("{names[region][2:]}");' for region in sorted(regions.written(placed))
        ),
    )
    if path.exists() and (old := path.read_text(encoding="utf-8", errors="replace")) != _sealed(
        old.rpartition(_SEAL)[0]
    ):
        raise ArgumentValueError(
            f"{path} exists and is not an untouched export, so it was left alone. Choose another name."
        )
    write_atomically(path, _sealed(program).encode())
    return path


def _sealed(program: str) -> str:
    return f"{program}{_SEAL}{hashlib.sha256(program.encode()).hexdigest()[:16]}\n"


def _c_type(dtype: np.dtype) -> str:
    return C_TYPES.get(dtype.name) or f"{dtype.name}_t"


def _literal(value: Any) -> str:
    if isinstance(value, int):
        return "INT64_MIN" if value == -(2**63) else f"{int(value)}{'u' * (value >= 2**63)}"
    return repr(value) if np.isfinite(value) else {"nan": "NAN", "inf": "INFINITY", "-inf": "-INFINITY"}[repr(value)]


def _array(name: str, content: np.ndarray, dtype: np.dtype) -> str:
    is_plain = dtype.kind in "iuf" and content.size % dtype.itemsize == 0
    values = content.view(dtype) if is_plain else content
    start = f"  DeviceArray<{_c_type(values.dtype)}> {name}({values.size}, "
    if values.size == 0 or values.min() == values.max():
        return f"{start}[](size_t) {{ return {_literal(values[:1].sum().item())}; }});"
    if values.size > _MOST_LISTED and is_plain:
        low, high = (_literal(bound.item()) for bound in (values.min(), values.max()))
        remark = "  // Too long to list, so these are other values in the same range.\n"
        return f"{remark}{start}[](size_t i) {{ return between({low}, {high}, i); }});"
    held = "double" if values.dtype.kind == "f" else _c_type(values.dtype)
    listed = textwrap.indent(textwrap.fill(", ".join(map(_literal, values.tolist())), 104), " " * 6)
    return (
        f"  static const {held} {name}_values[] = {{\n{listed}}};\n{start}[](size_t i) {{ return {name}_values[i]; }});"
    )


def _argument(parameter: Parameter, arg: Any, names: dict[int, str]) -> str:
    if isinstance(arg, regions.Pointer):
        return f"{names[arg.region]}.from_byte({arg.offset})"
    if arg is None:
        return "nullptr"
    is_builtin = any(
        word in parameter.declaration.split()
        for word in ("int", "unsigned", "long", "size_t", "float", "double", "bool")
    )
    if is_builtin and not isinstance(arg, np.void):
        return _literal(arg.item())
    return f"Bytes<{arg.nbytes}>{{{{{', '.join(map(str, arg.tobytes()))}}}}}"
