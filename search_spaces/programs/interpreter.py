"""Running a packed program: dead code elimination, training and prediction."""

from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np

from search_spaces.programs.compilation import compile_function
from search_spaces.programs.instructions import LABEL_REGISTER, OPS, PREDICTION_REGISTER, REGISTERS, ROW_REGISTER
from search_spaces.programs.kernel import execute_instructions
from search_spaces.programs.packing import (
    CONSTANT,
    EMPTY,
    FIELD_COUNT,
    FIRST_INPUT,
    LEARN,
    OP_NAMES,
    OPCODE,
    OUTPUT,
    PREDICT,
    SECOND_INPUT,
    SETUP,
)
from search_spaces.programs.program import FUNCTION_COUNT, MAX_INSTRUCTIONS

MAX_COLUMNS = 256
# Only scalars precede these registers, so each one's index is also its offset in memory.
LABEL_INDEX = REGISTERS.index(LABEL_REGISTER)
PREDICTION_INDEX = REGISTERS.index(PREDICTION_REGISTER)
ROW_INDEX = REGISTERS.index(ROW_REGISTER)


class Machine(NamedTuple):
    """A virtual machine: the live instructions of one program, and the memory that holds its registers."""

    # One row per instruction: its opcode and its registers' offsets. Each function has a segment of
    # `MAX_INSTRUCTIONS` rows, and its instructions are at the end of that segment.
    code: np.ndarray
    constants: np.ndarray  # one per row of `code`
    function_starts: np.ndarray  # each function's first row in `code`
    used_memory_size: np.ndarray  # one element, so that compiled code can update it
    register_offsets: np.ndarray  # the offsets in `memory`, followed by the end of the last register
    memory: np.ndarray  # the registers, followed by a scratch vector
    saved_memory: np.ndarray
    noise: np.ndarray  # standard normal values for the random operations, laid out like the registers

    @classmethod
    def create(cls, column_count: int) -> Self:
        register_offsets, noise = _build_memory_layout(column_count)
        memory_size = register_offsets[-1] + column_count
        instruction_count = FUNCTION_COUNT * MAX_INSTRUCTIONS
        return cls(
            code=np.zeros((instruction_count, FIELD_COUNT - 1), np.uint32),
            constants=np.zeros(instruction_count),
            function_starts=np.zeros(FUNCTION_COUNT, int),
            used_memory_size=np.zeros(1, int),
            register_offsets=register_offsets,
            memory=np.zeros(memory_size),
            saved_memory=np.zeros(memory_size),
            noise=noise,
        )

    def get_register(self, name: str) -> np.ndarray:
        """Return a writable view of the register's elements."""
        index = REGISTERS.index(name)
        return self.memory[self.register_offsets[index] : self.register_offsets[index + 1]]


@lru_cache(4)
def _build_memory_layout(column_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return `Machine.register_offsets` and `Machine.noise`."""
    sizes_by_type = {"s": 1, "v": column_count, "m": column_count**2}
    sizes = [sizes_by_type[name[0]] for name in REGISTERS]
    noise = [np.random.default_rng(seed).standard_normal(size) for seed, size in enumerate(sizes)]
    return np.cumsum([0, *sizes]), np.concatenate(noise)


@compile_function
def count_instructions(packed_function: np.ndarray) -> int:
    count = 0
    while packed_function[count, OPCODE] != EMPTY:
        count += 1
    return count


@compile_function
def get_function_end(function_index: int) -> int:
    """Return the end of the function's segment in `Machine.code`."""
    return (function_index + 1) * MAX_INSTRUCTIONS


@compile_function
def load_program(machine: Machine, packed_program: np.ndarray) -> None:
    """Load the instructions that can affect a prediction.

    The liveness analysis iterates over the loop of Predict and Learn to a fixed point. Register sets are bit masks.
    """
    live_before_predict = 0
    previous_mask = -1
    while live_before_predict != previous_mask:
        previous_mask = live_before_predict
        live_before_learn = _load_function(machine, packed_program, LEARN, live_mask=live_before_predict)
        live_after_predict = (live_before_learn & ~(1 << LABEL_INDEX)) | (1 << PREDICTION_INDEX)
        live_before_predict = _load_function(machine, packed_program, PREDICT, live_mask=live_after_predict)
        live_before_predict &= ~(1 << ROW_INDEX)
    _load_function(machine, packed_program, SETUP, live_mask=live_before_predict)
    code = machine.code
    max_offset = machine.register_offsets[ROW_INDEX]
    for function_index in range(FUNCTION_COUNT):
        for index in range(machine.function_starts[function_index], get_function_end(function_index)):
            max_offset = max(max_offset, code[index, OUTPUT], code[index, FIRST_INPUT], code[index, SECOND_INPUT])
    last_register = ROW_INDEX
    while machine.register_offsets[last_register] < max_offset:
        last_register += 1
    machine.used_memory_size[0] = machine.register_offsets[last_register + 1]


@compile_function
def _load_function(machine: Machine, packed_program: np.ndarray, function_index: int, live_mask: int) -> int:
    """Load one function's live instructions. Return the registers live before it, given those live after it."""
    packed_function = packed_program[function_index]
    code_index = get_function_end(function_index)
    for index in range(count_instructions(packed_function) - 1, -1, -1):
        output_bit = 1 << int(packed_function[index, OUTPUT])
        if not live_mask & output_bit:
            continue
        live_mask &= ~output_bit
        code_index -= 1
        machine.code[code_index, OPCODE] = int(packed_function[index, OPCODE])
        machine.constants[code_index] = packed_function[index, CONSTANT]
        for field in range(OUTPUT, CONSTANT):
            register = int(packed_function[index, field])
            machine.code[code_index, field] = 0 if register == EMPTY else machine.register_offsets[register]
            if field != OUTPUT and register != EMPTY:
                live_mask |= 1 << register
    machine.function_starts[function_index] = code_index
    return live_mask


@compile_function
def fit_rows(machine: Machine, x: np.ndarray, y: np.ndarray, column_count: int, is_classification: bool) -> None:
    """Zero the registers, run Setup, then run Predict and Learn on the first `column_count` columns of each row.

    A row's label is written to its register only after Predict has run.
    """
    for offset in range(machine.used_memory_size[0]):
        machine.memory[offset] = 0
    _run_function(machine, SETUP, column_count)
    for row_index in range(len(x)):
        _predict_row(machine, x, row_index, column_count=column_count, is_classification=is_classification)
        machine.memory[LABEL_INDEX] = y[row_index]
        _run_function(machine, LEARN, column_count)


@compile_function
def predict_rows(
    machine: Machine, x: np.ndarray, predictions: np.ndarray, column_count: int, is_classification: bool
) -> None:
    """Write each row's prediction to `predictions`. The registers are restored after each row."""
    for offset in range(machine.used_memory_size[0]):
        machine.saved_memory[offset] = machine.memory[offset]
    for row_index in range(len(x)):
        predictions[row_index] = _predict_row(
            machine, x, row_index, column_count=column_count, is_classification=is_classification
        )
        for offset in range(machine.used_memory_size[0]):
            machine.memory[offset] = machine.saved_memory[offset]


@compile_function
def _predict_row(machine: Machine, x: np.ndarray, row_index: int, column_count: int, is_classification: bool) -> float:
    for column in range(column_count):
        machine.memory[ROW_INDEX + column] = x[row_index, column]
    _run_function(machine, PREDICT, column_count)
    if is_classification:
        machine.memory[PREDICTION_INDEX] = 1 / (1 + np.exp(-machine.memory[PREDICTION_INDEX]))
    return float(machine.memory[PREDICTION_INDEX])


@compile_function
def _run_function(machine: Machine, function_index: int, column_count: int) -> None:
    execute_instructions(
        machine.code,
        machine.constants,
        start=machine.function_starts[function_index],
        end=get_function_end(function_index),
        memory=machine.memory,
        noise=machine.noise,
        n=column_count,
    )


def eliminate_dead_code(packed_program: np.ndarray) -> np.ndarray:
    """Return a copy of `packed_program` without the instructions that cannot affect a prediction."""
    machine = Machine.create(column_count=1)  # with one column, a register's offset equals its index
    load_program(machine, packed_program)
    live_program = np.full_like(packed_program, EMPTY)
    for function_index, start in enumerate(machine.function_starts):
        for index, code_index in enumerate(range(start, get_function_end(function_index))):
            op = OPS[OP_NAMES[machine.code[code_index, OPCODE]]]
            field_count = FIRST_INPUT + len(op.input_types)
            live_program[function_index, index, :field_count] = machine.code[code_index, :field_count]
            live_program[function_index, index, CONSTANT] = machine.constants[code_index]
    return live_program
