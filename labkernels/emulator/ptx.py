"""PTX text to functions, variables and instructions."""

import re
from collections import ChainMap
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from labkernels.compiler.diagnostics import FILENAME
from labkernels.emulator.datatypes import DTYPES, integer, is_literal

CARRY = "%carry"  # the flag that add.cc sets and addc reads, as a register
_NO_RESULT = {"bra", "brx", "call", "ret", "exit", "trap", "bar", "barrier", "nanosleep", "cp", "pmevent"}
_COMMENT = re.compile(r'("[^"\n]*")|//[^\n]*|/\*.*?\*/', re.DOTALL)
_TOP_LEVEL = re.compile(
    r"\s*(?:\.(?:version|target|address_size|file)\b[^\n]*|\.section\b[^{]*\{[^}]*\}"
    r"|(?P<header>(?:\.\w+\s+)*?\.(?:entry|func)\b[^{;]*)(?P<opens>[{;])|(?P<variable>[^;]+);)"
)
_STATEMENT = re.compile(r"\s*(?:(?P<loc>\.loc\s[^\n]*)|(?P<brace>[{}])|(?P<label>[\w$%]+)\s*:(?!:)|(?P<text>[^;]*);)")
_OPERAND = re.compile(r"\{[^}]*\}|\[[^\]]*\]|\([^)]*\)|[^,\s][^,]*")


class Address(NamedTuple):
    base: str
    offset: int


Operand = Any  # a name or a literal (str), an Address, or a tuple of names


@dataclass(eq=False)
class Instruction:
    opcode: str
    modifiers: tuple[str, ...]
    operands: list[Operand]
    guard: str  # a predicate, with "!" before it if negated; "" for none
    line: int  # in the learner's source; 0 inside a library function

    def __str__(self) -> str:
        return ".".join((self.opcode, *self.modifiers))

    def has(self, *modifiers: str) -> bool:
        return any(modifier in self.modifiers for modifier in modifiers)

    def among(self, choices: Any, default: str = "") -> str:
        return next((modifier for modifier in self.modifiers if modifier in choices), default)

    @cached_property
    def types(self) -> list[str]:
        return [modifier for modifier in self.modifiers if modifier in DTYPES]

    @cached_property
    def has_result(self) -> bool:
        if self.opcode in _NO_RESULT and not self.has("red"):
            return False
        return bool(self.operands) and not isinstance(self.operands[0], Address)

    @cached_property
    def writes(self) -> list[str]:
        return list(names_in(self.operands[0])) if self.has_result else []

    @cached_property
    def reads(self) -> list[str]:
        return [name for operand in (*self.operands[self.has_result :], self.guard) for name in names_in(operand)]


@dataclass(frozen=True)
class Variable:
    name: str
    space: str
    nbytes: int  # 0 for `extern __shared__`
    alignment: int
    type: str
    initial: tuple[str, ...] = ()


@dataclass(eq=False)
class Function:
    name: str
    parameters: list[Variable]
    results: list[Variable]
    max_threads: int = 0
    instructions: list[Instruction] = field(default_factory=list)
    labels: dict[str, int] = field(default_factory=dict)
    jump_tables: dict[str, list[str]] = field(default_factory=dict)
    rolled: set[Instruction] = field(default_factory=set)  # the jumps that close loops marked "nounroll"
    variables: list[Variable] = field(default_factory=list)
    register_bytes: dict[str, int] = field(default_factory=dict)


class Module:
    """Functions are parsed when asked for: a source may hold many kernels."""

    def __init__(self, text: str) -> None:
        text = _COMMENT.sub(lambda match: match[1] or "", text).rstrip()
        files = re.findall(r'\.file\s+(\d+)\s+"([^"]*)"', text)
        self._own_file = next((number for number, path in files if re.split(r"[/\\]", path)[-1] == FILENAME), "")
        self.variables: dict[str, Variable] = {}
        self.bodies: dict[str, tuple[str, str]] = {}
        at = 0
        while match := _TOP_LEVEL.match(text, at):
            at = match.end()
            if match["variable"]:
                self.variables.update((variable.name, variable) for variable in _variables(match["variable"]))
            elif match["opens"] == "{":
                at = _closing_brace(text, at)
                self.bodies[_signature(match["header"]).name] = match["header"], text[match.end() : at - 1]

    def function(self, name: str) -> Function:
        header, body = self.bodies[name]
        return _BodyParser(_signature(header), self._own_file).parse(body)


def names_in(operand: Operand) -> Iterator[str]:
    if isinstance(operand, Address):
        yield from names_in(operand.base)
    elif isinstance(operand, tuple):
        for part in operand:
            yield from names_in(part)
    elif operand and not is_literal(operand):
        yield operand.lstrip("!")


def _closing_brace(text: str, at: int) -> int:
    depth = 1
    for brace in re.compile(r"[{}]").finditer(text, at):
        depth += 1 if brace[0] == "{" else -1
        if depth == 0:
            return brace.end()
    return len(text)


def _signature(header: str) -> Function:
    match = re.search(r"\.(?:entry|func)\s*(?:\(([^)]*)\))?\s*([\w$]+)\s*(?:\(([^)]*)\))?", header)
    assert match, header
    results, parameters = ([v for text in (match[i] or "").split(",") for v in _variables(text)] for i in (1, 3))
    bound = re.search(r"\.maxntid\s+(\d+)", header)
    return Function(match[2], parameters, results, int(bound[1]) if bound else 0)


def _variables(declaration: str) -> list[Variable]:
    declared, _, initial = declaration.partition("=")
    words = re.findall(r"\.(\w+)", declared)
    space = next((word for word in words if word in ("global", "const", "shared", "local", "param")), "")
    kind = next((word for word in words if word in DTYPES), "")
    if not (space and kind):
        return []
    size = DTYPES[kind].itemsize * next((int(word[1]) for word in words if word in ("v2", "v4")), 1)
    aligned = re.search(r"\.align\s+(\d+)", declared)
    values = tuple(re.findall(r"[^\s,{}]+", initial))
    found = []
    for name, sides in re.findall(r"([\w$%]+)\s*((?:\[\d*\])*)", re.sub(r"\.align\s+\d+|\.\w+", "", declared)):
        count = 1
        for side in re.findall(r"\[(\d*)\]", sides):
            count *= int(side) if side else len(values)
        found.append(Variable(name, space, size * count, int(aligned[1]) if aligned else size, kind, values))
    return found


class _BodyParser:
    """Names declared inside `{ }` get a suffix, so that each is unique within the function."""

    def __init__(self, function: Function, own_file: str) -> None:
        self._function, self._own_file = function, own_file
        self._scope: ChainMap[str, str] = ChainMap()
        self._suffixes = [""]
        self._line = 0
        self._line_of_place: dict[tuple[str, ...], int] = {}
        self._unresolved: list[tuple[str, ChainMap[str, str], int]] = []
        self._label = ""
        self._rolled_at: list[int] = []

    def parse(self, body: str) -> Function:
        at = 0
        while match := _STATEMENT.match(body, at):
            at = match.end()
            if match["loc"]:
                self._locate(match["loc"])
            elif match["brace"] == "{":
                self._scope = self._scope.new_child()
                self._suffixes.append(f"#{at}")
            elif match["brace"]:
                self._scope = self._scope.parents
                self._suffixes.pop()
            elif match["label"]:
                self._label = self._declare(match["label"])
                self._function.labels[self._label] = len(self._unresolved)
            elif match["text"].startswith("."):
                self._directive(match["text"])
            elif match["text"]:
                self._unresolved.append((match["text"], self._scope, self._line))
        self._unresolved.append(("ret", self._scope, self._line))
        self._function.instructions = [_instruction(*entry) for entry in self._unresolved]
        for start in self._rolled_at:
            self._function.rolled.add(
                next(i for i in self._function.instructions[start:] if i.opcode in ("bra", "ret"))
            )
        return self._function

    def _declare(self, name: str) -> str:
        self._scope[name] = name + self._suffixes[-1]
        return self._scope[name]

    def _locate(self, text: str) -> None:
        """Code inlined from a header belongs to the learner's line that called it."""
        place, *caller = re.findall(r"(?:\.loc|inlined_at)\s+(\d+)\s+(\d+)\s+(\d+)", text)
        line = 0
        for file, number, column in (place, *caller):
            if file == self._own_file:
                line = line or int(number)
            elif (file, number, column) != place:
                line = line or self._line_of_place.get((file, number, column), 0)
        self._line = self._line_of_place[place] = line or self._line

    def _directive(self, text: str) -> None:
        if register := re.match(r"\.reg\s*\.(\w+)\s+(.*)", text, re.DOTALL):
            size = DTYPES[register[1]].itemsize if register[1] in DTYPES else 16
            for name, count in re.findall(r"([\w$%]+)\s*(?:<(\d+)>)?", register[2]):
                for each in [f"{name}{i}" for i in range(int(count))] if count else [name]:
                    self._function.register_bytes[self._declare(each)] = size
        elif "nounroll" in text:
            self._rolled_at.append(len(self._unresolved))
        elif text.startswith(".branchtargets"):
            self._function.jump_tables[self._label] = re.findall(r"[\w$]+", text)[1:]
        elif not text.startswith(".callprototype"):
            for v in _variables(text):
                self._function.variables.append(
                    Variable(self._declare(v.name), v.space, v.nbytes, v.alignment, v.type, v.initial)
                )


def _instruction(text: str, scope: ChainMap[str, str], line: int) -> Instruction:
    def name(word: str) -> str:
        word = word.strip()
        return "!" + name(word[1:]) if word.startswith("!") else scope.get(word, word)

    def operand(word: str) -> Operand:
        if word[0] == "[":
            base, _, offset = word[1:-1].partition("+")
            return Address(name(base), integer(offset.strip() or "0"))
        if word[0] in "{(" or "|" in word:
            return tuple(map(name, re.findall(r"[^\s,|{}()]+", word)))
        return name(word)

    match = re.match(r"(?:@(!?[\w%$]+)\s+)?([\w.:]+)(.*)", text, re.DOTALL)
    assert match, text
    opcode, *modifiers = match[2].split(".")
    operands = [operand(word) for word in _OPERAND.findall(match[3].strip())]
    if opcode in ("addc", "subc", "madc"):
        operands.append(CARRY)
    if "cc" in modifiers:
        operands[0] = (operands[0], CARRY)
    return Instruction(opcode, tuple(m.split("::")[0] for m in modifiers), operands, name(match[1] or ""), line)
