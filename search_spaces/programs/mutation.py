"""Mutating a packed program in place, with Numba's own random number generator."""

from collections.abc import Collection
from typing import NamedTuple, Self

import numpy as np

from search_spaces.programs.compilation import compile_function
from search_spaces.programs.instructions import OPS, REGISTER_COUNTS, REGISTERS
from search_spaces.programs.interpreter import count_instructions
from search_spaces.programs.packing import CONSTANT, EMPTY, FIELD_COUNT, OP_NAMES, OPCODE, OUTPUT
from search_spaces.programs.program import FUNCTION_COUNT, MAX_INSTRUCTIONS

# A small set of operations uses fewer registers, so that an instruction is more likely to read another's output.
MAX_SMALL_SET_SIZE = 8
SMALL_SET_REGISTER_COUNTS = REGISTER_COUNTS | {"s": 4, "v": 3}
MAX_SAMPLED_LENGTHS = (4, 4, 10)  # the limits for Setup, Predict and Learn; insertions can exceed them
ARGUMENT_COUNT = FIELD_COUNT - 1  # every field but the opcode
SIGNIFICANT_DIGITS = 3  # a mutated constant is rounded to this precision, so that it prints compactly


class MutationSpace(NamedTuple):
    """The operations and registers that a mutation can choose from."""

    opcodes: np.ndarray
    # Both arrays are indexed by opcode and field.
    first_registers: np.ndarray
    choice_counts: np.ndarray  # the number of registers; 1 for a constant, and 0 for an unused field

    @classmethod
    def from_op_names(cls, op_names: Collection[str]) -> Self:
        register_counts = SMALL_SET_REGISTER_COUNTS if len(op_names) <= MAX_SMALL_SET_SIZE else REGISTER_COUNTS
        first_registers = np.full((len(OPS), FIELD_COUNT), EMPTY)
        choice_counts = np.zeros((len(OPS), FIELD_COUNT), int)
        for opcode, op in enumerate(OPS.values()):
            for field, type_code in enumerate(op.output_type + op.input_types, start=OUTPUT):
                first_registers[opcode, field] = REGISTERS.index(f"{type_code}0")
                choice_counts[opcode, field] = register_counts[type_code]
            if op.has_constant:
                choice_counts[opcode, CONSTANT] = 1
        opcodes = np.array([OP_NAMES.index(name) for name in op_names])
        return cls(opcodes, first_registers, choice_counts)

    def count_distinct_instructions(self) -> int:
        """Return the number of possible instructions, disregarding the values of constants."""
        return int(self.choice_counts[self.opcodes].clip(1).prod(axis=1).sum())


@compile_function
def seed_rng(seed: int) -> None:
    np.random.seed(seed)  # noqa: NPY002


@compile_function
def sample_index(count: int) -> int:
    """Return a uniformly random integer in `range(count)`."""
    return int(np.random.random() * count)  # noqa: NPY002


@compile_function
def mutate_program(packed_program: np.ndarray, space: MutationSpace) -> None:
    """Apply one mutation to a random function.

    In the ratio 3:3:2:1, the mutation resamples the function, changes one argument, deletes an instruction, or
    inserts one.
    """
    function_index = sample_index(FUNCTION_COUNT)
    mutation_index = sample_index(9)
    function = packed_program[function_index]
    length = count_instructions(function)
    if mutation_index < 3:
        resample_function(packed_program, function_index, space)
    elif mutation_index < 6 and length:
        _mutate_argument(function[sample_index(length)], space)
    elif mutation_index < 8 and length:
        for index in range(sample_index(length), length):
            _copy_instruction(function[index + 1], function[index])
    elif mutation_index == 8 and length < MAX_INSTRUCTIONS:
        insertion_index = sample_index(length + 1)
        for index in range(length, insertion_index - 1, -1):
            _copy_instruction(function[index], function[index + 1])
        _resample_instruction(function[insertion_index], space)


@compile_function
def resample_function(packed_program: np.ndarray, function_index: int, space: MutationSpace) -> None:
    length = 1 + sample_index(MAX_SAMPLED_LENGTHS[function_index])
    for index in range(length):
        _resample_instruction(packed_program[function_index, index], space)
    packed_program[function_index, length, OPCODE] = EMPTY


@compile_function
def copy_program(source: np.ndarray, destination: np.ndarray) -> None:
    for function_index in range(FUNCTION_COUNT):
        for index in range(count_instructions(source[function_index]) + 1):
            _copy_instruction(source[function_index, index], destination[function_index, index])


@compile_function
def _copy_instruction(source: np.ndarray, destination: np.ndarray) -> None:
    for field in range(FIELD_COUNT):
        destination[field] = source[field]


@compile_function
def _resample_instruction(instruction: np.ndarray, space: MutationSpace) -> None:
    opcode = space.opcodes[sample_index(len(space.opcodes))]
    instruction[OPCODE] = opcode
    for field in range(OUTPUT, CONSTANT):
        instruction[field] = _sample_register(space, opcode, field)
    instruction[CONSTANT] = _sample_constant() if space.choice_counts[opcode, CONSTANT] else 0


@compile_function
def _sample_register(space: MutationSpace, opcode: int, field: int) -> int:
    """Return the index of a random register of the field's type, or `EMPTY` if the operation has no such field."""
    return int(space.first_registers[opcode, field] + sample_index(space.choice_counts[opcode, field]))


@compile_function
def _sample_constant() -> float:
    """Return a number with one significant digit and a magnitude from 0.001 to 0.9."""
    digit = 1 + sample_index(9)
    exponent = 1 + sample_index(3)
    sign = 1 if sample_index(2) else -1
    return float(digit / 10.0**exponent * sign)


@compile_function
def _mutate_argument(instruction: np.ndarray, space: MutationSpace) -> None:
    """Resample one register, or scale the constant by a factor from 0.5 to 2 and negate it with probability 0.1."""
    opcode = int(instruction[OPCODE])
    field = OUTPUT + sample_index(ARGUMENT_COUNT)
    while not space.choice_counts[opcode, field]:
        field = OUTPUT + sample_index(ARGUMENT_COUNT)
    if field != CONSTANT:
        instruction[field] = _sample_register(space, opcode, field)
        return
    factor = 2 ** (sample_index(201) / 100 - 1)
    sign = 1 if sample_index(10) else -1
    constant = instruction[CONSTANT] * factor * sign
    if 1e-9 < abs(constant) < 1e9:
        decimal_count = SIGNIFICANT_DIGITS - 1 - int(np.floor(np.log10(abs(constant))))
        instruction[CONSTANT] = np.rint(constant * 10.0**decimal_count) / 10.0**decimal_count
