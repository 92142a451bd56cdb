"""A program as an array of shape (functions, instructions, fields), which compiled code can read and mutate."""

import numpy as np

from search_spaces.programs.instructions import OPS, REGISTERS
from search_spaces.programs.program import FUNCTION_COUNT, MAX_INSTRUCTIONS, Instruction, Program

SETUP, PREDICT, LEARN = range(FUNCTION_COUNT)
FIELD_COUNT = 5
OPCODE, OUTPUT, FIRST_INPUT, SECOND_INPUT, CONSTANT = range(FIELD_COUNT)
EMPTY = -1  # the value of an unused register field. As an opcode, it terminates the function
OP_NAMES = list(OPS)  # indexed by opcode


def pack_program(program: Program) -> np.ndarray:
    packed_program = np.full((FUNCTION_COUNT, MAX_INSTRUCTIONS + 1, FIELD_COUNT), EMPTY, float)
    for packed_function, function in zip(packed_program, program, strict=True):
        for fields, instruction in zip(packed_function, function, strict=False):
            registers = [REGISTERS.index(name) for name in (instruction.output, *instruction.inputs)]
            fields[OPCODE] = OP_NAMES.index(instruction.op_name)
            fields[OUTPUT : OUTPUT + len(registers)] = registers
            fields[CONSTANT] = instruction.constant or 0
    return packed_program


def unpack_program(packed_program: np.ndarray) -> Program:
    functions = []
    for packed_function in packed_program:
        instruction_count = np.argmax(packed_function[:, OPCODE] == EMPTY)
        functions.append(tuple(map(_unpack_instruction, packed_function[:instruction_count])))
    return Program(*functions)


def _unpack_instruction(fields: np.ndarray) -> Instruction:
    op = OPS[OP_NAMES[int(fields[OPCODE])]]
    output, *inputs = (REGISTERS[int(index)] for index in fields[OUTPUT:CONSTANT] if index != EMPTY)
    constant = float(fields[CONSTANT]) if op.has_constant else None
    return Instruction(op.name, output, tuple(inputs), constant=constant)
