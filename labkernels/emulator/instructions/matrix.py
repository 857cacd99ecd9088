"""Tensor-core instructions: WMMA, mma.sync, ldmatrix and movmatrix."""

import re
from collections.abc import Sequence

import numpy as np

from labkernels.emulator import fragments, rounding
from labkernels.emulator.counters import Traffic
from labkernels.emulator.datatypes import ALL, DTYPES, F32, S32, S64, U16, U32, WARP, Array, by_thread, by_warp
from labkernels.emulator.frame import Frame, address_reader, reader
from labkernels.emulator.instructions.table import Context, Step, decodes, parts
from labkernels.emulator.instructions.warp import from_lanes
from labkernels.emulator.ptx import Instruction
from labkernels.emulator.undefined import Doubt, worst

Shape = tuple[int, int, int]
_ELEMENTS = {
    "f16": DTYPES["f16"],
    "bf16": U16,
    "tf32": F32,
    "f32": F32,
    "s8": DTYPES["s8"],
    "u8": DTYPES["u8"],
    "s32": S32,
}


def _shape(i: Instruction) -> Shape:
    ((m, n, k),) = re.findall(r"m(\d+)n(\d+)k(\d+)", str(i))
    return int(m), int(n), int(k)


def _require_whole_warps(frame: Frame) -> None:
    if frame.mask is not ALL:
        lanes = frame.machine.batch.lanes(frame.mask)
        warps, active = lanes.census
        if active != warps * WARP:
            what = "only some lanes of a warp reach this matrix instruction, and it needs all 32."
            raise frame.machine.reporter.fault("barrier_divergence", what, frame.line, remedy="none")


def _transposed(frame: Frame, word: Array) -> Array:
    """An 8 x 8 tile of 16-bit elements, turned over among the lanes."""
    warps = np.ascontiguousarray(by_warp(word, frame.machine.batch.width))
    tiles = warps.view(U16).reshape(*warps.shape[:2], 8, 8)
    return by_thread(np.ascontiguousarray(tiles.swapaxes(2, 3)).reshape(*warps.shape[:2], -1).view(U32))


def _turned_doubt(frame: Frame, doubt: Doubt) -> Doubt:
    return None if doubt is None else by_thread(by_warp(doubt, frame.machine.batch.width).max(axis=2, keepdims=True))


@decodes("movmatrix")
def _move_matrix(i: Instruction, _: Context) -> Step:
    word = reader(i.operands[1], U32)
    return lambda frame: frame.write(
        i.operands[0], _transposed(frame, word(frame)), _turned_doubt(frame, frame.doubt(*i.reads))
    )


@decodes("ldmatrix")
def _load_matrix(i: Instruction, _: Context) -> Step:
    row_address = address_reader(i.operands[1], i.has("shared"))

    def step(frame: Frame) -> None:
        _require_whole_warps(frame)
        batch, rows = frame.machine.batch, row_address(frame)
        lane = batch.columns % WARP
        for k, target in enumerate(parts(i.operands[0])):
            row = from_lanes(rows, 8 * k + lane // 4, batch.width)
            _require_aligned(frame, row)
            (word,), (doubt,) = frame.machine.load(
                frame.line, row + lane % 4 * 4, frame.mask, U32, 1, Traffic("load", 4, is_request=False)
            )
            if i.has("trans"):
                word, doubt = _transposed(frame, word), _turned_doubt(frame, doubt)
            frame.write(target, word, doubt)

    return step


def _require_aligned(frame: Frame, row_starts: Array) -> None:
    if (frame.mask & (row_starts & 15 != 0)).any():
        machine = frame.machine
        lanes = machine.batch.lanes(frame.mask & (row_starts & 15 != 0))
        address = int(lanes.pick(row_starts)[0])
        array = machine.memory.at(address)
        place = array.subscript(address - array.base, 2) if array else hex(address)
        who = machine.reporter.who(lanes.threads[0])
        what = f"for {who}, a row of the matrix starts at {place}, off a 16-byte boundary."
        raise machine.reporter.fault("misaligned", what, frame.line, remedy="fragment")


@decodes("wmma")
def _wmma(i: Instruction, context: Context) -> Step:
    if i.has("mma"):
        kinds = i.types if len(i.types) == 4 else (i.types[0], "f16", "f16", i.types[1])
        return _multiply(i, kinds)
    return _move_fragment(i)


def _move_fragment(i: Instruction) -> Step:
    loads, operand, (m, n, k) = i.has("load"), i.among(("a", "b", "c", "d")).replace("d", "c"), _shape(i)
    registers, place = i.operands[:2] if loads else i.operands[1::-1]
    size, by_rows = {"f16": 2, "bf16": 2, "f32": 4}[i.types[0]], i.has("row")
    sides = {"a": (m, k), "b": (k, n), "c": (m, n)}[operand]
    start, pitch_of = address_reader(place, i.has("shared")), reader((*i.operands[2:], str(sides[by_rows]))[0], S32)
    tiles, direction = fragments.tiles(operand, m, n, k), "load" if loads else "store"

    def step(frame: Frame) -> None:
        _require_whole_warps(frame)
        machine, base, pitch = frame.machine, start(frame), pitch_of(frame).astype(S64) * size
        _require_aligned(frame, base)
        _require_aligned(frame, base + pitch)
        lane = machine.batch.columns % WARP
        in_shared = machine.memory.is_in(base, "shared").any()
        for t, tile in enumerate(tiles):
            major, minor = (tile.row, tile.column) if by_rows else (tile.column, tile.row)
            corner, runs_along_memory = base + major * pitch + minor * size, tile.transposed != by_rows
            pairs = corner + lane // 4 * pitch + lane % 4 * 2 * size
            if size == 2:  # one word a lane, turned afterwards if need be; a fragment may hold each tile several times
                traffic = Traffic(direction, 4, is_request=not (in_shared and operand != "c"))
                _transfer(frame, loads, pairs, [registers[t :: len(tiles)]], traffic, turn=not runs_along_memory)
            elif runs_along_memory:
                _transfer(frame, loads, pairs, [[name] for name in registers[2 * t : 2 * t + 2]], Traffic(direction, 8))
            else:
                for e in range(2):
                    address = corner + (lane % 4 * 2 + e) * pitch + lane // 4 * size
                    _transfer(frame, loads, address, [[registers[2 * t + e]]], Traffic(direction, 4))

    return step


def _transfer(
    frame: Frame, loads: bool, address: Array, words: Sequence[Sequence[str]], traffic: Traffic, turn: bool = False
) -> None:
    """Consecutive words of memory, each to all the registers that hold it or from the first of them."""
    if loads:
        values, doubts = frame.machine.load(frame.line, address, frame.mask, U32, len(words), traffic)
    else:
        values, doubts = [reader(names[0], U32)(frame) for names in words], [frame.doubt(names[0]) for names in words]
    if turn:
        values, doubts = (
            [_transposed(frame, value) for value in values],
            [_turned_doubt(frame, doubt) for doubt in doubts],
        )
    if not loads:
        return frame.machine.store(frame.line, address, frame.mask, values, doubts, traffic)
    for names, value, doubt in zip(words, values, doubts, strict=True):
        for name in names:
            frame.write(name, value, doubt)
    return None


@decodes("mma")
def _mma(i: Instruction, _: Context) -> Step:
    if _shape(i)[:2] != (16, 8) or i.has("sp", "satfinite"):
        raise KeyError
    return _multiply(i, i.types)


def _multiply(i: Instruction, kinds: Sequence[str]) -> Step:
    """D = A B + C. The sum is exact and rounded once, where the hardware truncates as it goes."""
    (m, n, k), (d_kind, a_kind, b_kind, c_kind) = _shape(i), kinds
    per_lane = 4 // _ELEMENTS[a_kind].itemsize
    maps = [fragments.lane_map(operand, m, n, k, 2 if operand == "c" else per_lane) for operand in "abc"]
    sources = [
        (kind, [reader(name, U32) for name in names])
        for kind, names in zip((a_kind, b_kind, c_kind), i.operands[1:], strict=True)
    ]

    def step(frame: Frame) -> None:
        _require_whole_warps(frame)
        width = frame.machine.batch.width
        a, b, c = (
            _assemble([by_warp(read(frame), width) for read in readers], kind, *lane_map)
            for (kind, readers), lane_map in zip(sources, maps, strict=True)
        )
        product = a @ b + c
        rows, columns = maps[2]
        elements = product[:, :, rows, columns]
        elements = elements.astype(S64) if d_kind == "s32" else elements
        words = np.ascontiguousarray(elements, _ELEMENTS[d_kind]).view(U32)
        doubts = _product_doubts(frame, i, kinds[1:], maps)
        frame.machine.work += 100_000 + 25 * product.size
        for r, target in enumerate(i.operands[0]):
            frame.write(target, by_thread(np.ascontiguousarray(words[..., r])), doubts[r])

    return step


def _assemble(words: list[Array], kind: str, rows: Array, columns: Array) -> Array:
    """Each warp's matrix, as float64, from its lanes' registers."""
    packed = np.stack(np.broadcast_arrays(*words), axis=3)
    elements = (packed & 0xFFFFE000 if kind == "tf32" else packed).view(_ELEMENTS[kind])[..., : rows.shape[1]]
    return _scatter(rounding.widen(elements, kind), rows, columns)


def _scatter(elements: Array, rows: Array, columns: Array) -> Array:
    matrix = np.empty((*elements.shape[:2], rows.max() + 1, columns.max() + 1), elements.dtype)
    matrix[:, :, rows, columns] = elements
    return matrix


def _product_doubts(frame: Frame, i: Instruction, kinds: Sequence[str], maps: list[tuple[Array, Array]]) -> list[Doubt]:
    """An element of D is in doubt if its row of A, its column of B or its element of C is."""
    count = len(i.operands[0])
    if frame.doubt(*i.reads) is None:
        return [None] * count
    width, matrices = frame.machine.batch.width, []
    for names, kind, (rows, columns) in zip(i.operands[1:], kinds, maps, strict=True):
        doubts = [by_warp(frame.doubts.get(name, np.zeros((1, 1), S64)), width) for name in names]
        by_element = np.stack(np.broadcast_arrays(*doubts), axis=3).repeat(4 // _ELEMENTS[kind].itemsize, axis=3)
        matrices.append(_scatter(by_element[..., : rows.shape[1]], rows, columns))
    a, b, c = matrices
    combined = worst(a.max(axis=3, keepdims=True), b.max(axis=2, keepdims=True), c)
    assert combined is not None
    elements = combined[:, :, maps[2][0], maps[2][1]]
    return [by_thread(part.max(axis=3)) for part in np.split(elements, count, axis=3)]
