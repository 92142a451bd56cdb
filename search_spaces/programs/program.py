"""A program as an immutable, validated value, and its one-line text form."""

import math
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Self

from search_spaces.programs.instructions import OPS, REGISTERS

FUNCTION_COUNT = 3  # Setup, Predict and Learn
MAX_INSTRUCTIONS = 20  # the limit for each function
INSTRUCTION_PATTERN = re.compile(r"(\w+) = (\w+)\((?:([a-z][\w, ]*)|([-+.\de]+))\)")


@dataclass(frozen=True)
class Instruction:
    op_name: str
    output: str
    inputs: tuple[str, ...] = ()
    constant: float | None = None

    def __post_init__(self) -> None:
        if (op := OPS.get(self.op_name)) is None:
            raise ValueError(f"program has the unknown instruction {self.op_name!r}")
        registers = [self.output, *self.inputs]
        expected_types = list(op.output_type + op.input_types)
        if not set(registers) <= set(REGISTERS) or [name[0] for name in registers] != expected_types:
            raise ValueError(
                f"instruction {op.name!r} has the registers {registers}; expected valid ones of types {expected_types}"
            )
        if op.has_constant == (self.constant is None) or not math.isfinite(self.constant or 0):
            expected = "a finite number" if op.has_constant else "none"
            raise ValueError(f"instruction {op.name!r} has the constant {self.constant}; expected {expected}")

    def __str__(self) -> str:
        return f"{self.output} = {self.op_name}({', '.join(self.inputs) or self.constant})"

    @classmethod
    def parse(cls, text: str) -> Self:
        if not (match := INSTRUCTION_PATTERN.fullmatch(text)):
            raise ValueError(f"cannot parse the instruction {text[:60]!r}; expected the form 's1 = dot(v0, v1)'")
        output, op_name, inputs, constant = match.groups()
        if constant:
            return cls(op_name, output, constant=float(constant))
        return cls(op_name, output, inputs=tuple(inputs.split(", ")))


type Function = tuple[Instruction, ...]


@dataclass(frozen=True)
class Program:
    setup: Function = ()
    predict: Function = ()
    learn: Function = ()

    def __post_init__(self) -> None:
        if (length := max(map(len, self))) > MAX_INSTRUCTIONS:
            raise ValueError(f"program has a function of {length} instructions; the maximum is {MAX_INSTRUCTIONS}")

    def __iter__(self) -> Iterator[Function]:
        return iter((self.setup, self.predict, self.learn))

    def __str__(self) -> str:
        return " | ".join("; ".join(map(str, function)) for function in self)

    @classmethod
    def parse(cls, text: str) -> Self:
        if not isinstance(text, str) or text.count("|") != FUNCTION_COUNT - 1:
            raise ValueError(f"program={text!r:.60} must be a string of three functions, separated by '|'")
        return cls(*map(_parse_function, text.split("|")))

    @property
    def op_names(self) -> set[str]:
        return {instruction.op_name for function in self for instruction in function}


def _parse_function(text: str) -> Function:
    return tuple(Instruction.parse(line.strip()) for line in text.split(";") if line.strip())


def list_live_registers(function: Function, outputs: Collection[str] = (), inputs: Collection[str] = ()) -> list[str]:
    """Return the registers that are live before `function`, excluding `inputs`. `outputs` are live after it."""
    live_registers = set(outputs)
    for instruction in reversed(function):
        live_registers.discard(instruction.output)
        live_registers.update(instruction.inputs)
    return sorted(live_registers - set(inputs), key=REGISTERS.index)
