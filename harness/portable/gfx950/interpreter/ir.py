"""Reads MLIR's generic text form, in which every operation has the same syntax."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from harness.portable.gfx950.interpreter.scalars import ADDRESS, SCALARS, Scalar


class CannotInterpretError(Exception):
    """The kernel does something that the interpreter does not cover. The message is a phrase: "it uses ..."."""


@dataclass(frozen=True)
class Type:
    shape: tuple[int, ...]
    scalar: Scalar
    pointee: Scalar | None = None


@dataclass
class Op:
    name: str
    results: list[str]
    operands: list[str]
    successors: list[str]
    attributes: dict[str, Any]
    regions: list["Region"] = field(default_factory=list)
    operand_types: list[Type] = field(default_factory=list)
    result_types: list[Type] = field(default_factory=list)
    last_uses: list[str] = field(default_factory=list)  # values that nothing needs afterwards

    @property
    def type(self) -> Type:
        return self.result_types[0]

    def walk(self) -> Iterator["Op"]:
        yield self
        for region in self.regions:
            for block in region.values():
                for op in block.ops:
                    yield from op.walk()

    def segments(self, operands: tuple[Any, ...]) -> list[tuple[Any, ...]]:
        """Operands in their declared groups, of which the optional ones may be empty."""
        rest = iter(operands)
        return [tuple(next(rest) for _ in range(size)) for size in self.attributes["operandSegmentSizes"]]

    def optional(self, operands: tuple[Any, ...]) -> list[Any]:
        """One operand for each group, None where it was left out."""
        return [group[0] if group else None for group in self.segments(operands)]


@dataclass
class Block:
    arguments: list[str] = field(default_factory=list)
    ops: list[Op] = field(default_factory=list)


Region = dict[str, Block]
ENTRY = "^bb0"

HEAD = re.compile(r'(?:(%\w+)(?::(\d+))? = )?"([\w.]+)"\(([^)]*)\)(?:\[([^]]*)\])?(.*)')
ATTRIBUTE = re.compile(r'(\w+) = ("[^"]*"|@"[^"]*"|array<[^>]*>|dense<[^>]*>|[^\s,}]+)')
TYPE = re.compile(r"(?:tensor<((?:\d+x)*))?(!tt\.ptr<)?([\w!.]+)")


def parse(text: str) -> dict[str, Op]:
    """A module's functions, by name."""
    lines = (line.strip() for line in text.splitlines() if line and not line.startswith("#"))
    module = parse_op(next(lines), lines)
    return {function.attributes["sym_name"]: function for function in module.regions[0][ENTRY].ops}


def parse_op(line: str, lines: Iterator[str]) -> Op:
    head = HEAD.fullmatch(line)
    if head is None:
        raise CannotInterpretError(f"its IR has a line of an unknown form ({line[:60]})")
    result, count, name, operands, successors, rest = head.groups()
    op = Op(
        name,
        results=[f"{result}#{i}" for i in range(int(count))] if count else [result] if result else [],
        operands=re.findall(r"%[\w#]+", operands),
        successors=re.findall(r"\^\w+", successors or ""),
        attributes={key: parse_attribute(value) for key, value in ATTRIBUTE.findall(rest)},
    )
    while rest.endswith("{"):
        region, rest = parse_region(lines)
        op.regions.append(region)
    op.operand_types, op.result_types = map(parse_types, rest.rpartition(" : (")[2].split(") -> "))
    return op


def parse_region(lines: Iterator[str]) -> tuple[Region, str]:
    """A region, and the line that closes it."""
    region = {ENTRY: (block := Block())}
    while not (line := next(lines)).startswith("}"):
        if line.startswith("^"):
            region[re.split(r"[(:]", line)[0]] = block = Block(re.findall(r"%\w+", line))
        else:
            block.ops.append(parse_op(line, lines))
    mark_last_uses(region)
    return region, line


def mark_last_uses(region: Region) -> None:
    """Freeing values early keeps the working set in the cache."""
    uses = Counter(name for block in region.values() for op in block.ops for name in names_read(op))
    for block in region.values():
        own = {*block.arguments, *(name for op in block.ops for name in op.results)}
        for op in block.ops:
            read = names_read(op)
            uses.subtract(read)
            op.last_uses = [name for name in read & own if not uses[name]]


def names_read(op: Op) -> set[str]:
    return {name for inner in op.walk() for name in inner.operands}


def parse_attribute(text: str) -> Any:
    if text.startswith("array<"):
        return [int(item) for item in re.findall(r"-?\d+", text.partition(":")[2])]
    if re.fullmatch(r"-?\d+|true|false", text):
        return json.loads(text)
    return text.lstrip("@").strip('"')


def parse_types(text: str) -> list[Type]:
    types, depth, start = [], 0, 0
    text = text.strip("()")
    for at, character in enumerate(text + "," if text else ""):
        depth += (character == "<") - (character == ">")
        if character == "," and not depth:
            types.append(parse_type(text[start:at].strip()))
            start = at + 1
    return types


def parse_type(text: str) -> Type:
    if text.startswith("!ttg."):
        raise CannotInterpretError("it manages shared memory itself")
    match = TYPE.match(text)
    if match is None or match[3] not in SCALARS:
        raise CannotInterpretError(f"it uses the type {text}")
    shape = tuple(map(int, re.findall(r"\d+", match[1] or "")))
    if match[2]:
        return Type(shape, ADDRESS, SCALARS[match[3]])
    return Type(shape, SCALARS[match[3]])
