"""The interpreter's dispatch loop, whose source is generated from the instruction set."""

from textwrap import indent
from typing import Any

import numpy as np

from search_spaces.programs.compilation import compile_function
from search_spaces.programs.instructions import OPS, Op

# `output`, `a` and `b` are the offsets of registers in `memory`, whose last `n` elements are a scratch vector.
LOOP_HEADER = """
def execute_instructions(code, constants, start, end, memory, noise, n):
    scratch = len(memory) - n
    for index in range(start, end):
        opcode, output, a, b = code[index, 0], code[index, 1], code[index, 2], code[index, 3]
        constant = constants[index]
"""


def _generate_op_lines(op: Op) -> list[str]:
    """Return the lines of source that execute `op`."""
    substitutions = {"c": "constant", "n": "n", "noise": "noise[output + i]"}
    for name, type_code in zip("ab", op.input_types, strict=False):
        substitutions |= {
            name: f"memory[{name}]" if type_code == "s" else f"memory[{name} + i]",
            f"{name}_i": f"memory[{name} + i]",
            f"{name}_j": f"memory[{name} + j]",
            f"{name}_k": f"memory[{name} + i * n + k]" if type_code == "m" else f"memory[{name} + k]",
        }
    element = (op.element_expression or op.expression).format(**substitutions)
    summand = op.summand.format(**substitutions)
    summation_lines = ["total = 0.0", f"for k in range(n): total += {summand}"] if summand else []
    if op.output_type == "s":
        return [*summation_lines, f"memory[output] = {element}"]
    if summand:  # the scratch vector is needed because the output register may also be an input
        return [
            "for i in range(n):",
            *(f"    {line}" for line in summation_lines),
            f"    memory[scratch + i] = {element}",
            "for i in range(n): memory[output + i] = memory[scratch + i]",
        ]
    if "_j}" in op.element_expression:
        return ["for i in range(n):", f"    for j in range(n): memory[output + i * n + j] = {element}"]
    element_count = "n" if op.output_type == "v" else "n * n"
    return [f"for i in range({element_count}): memory[output + i] = {element}"]


def _compile_dispatch_loop() -> Any:
    lines = []
    for opcode, op in enumerate(OPS.values()):
        keyword = "elif" if opcode else "if"
        lines.append(f"{keyword} opcode == {opcode}:")
        lines += [f"    {line}" for line in _generate_op_lines(op)]
    namespace: dict[str, Any] = {"np": np, "__name__": __name__}
    exec(LOOP_HEADER + indent("\n".join(lines), " " * 8), namespace)
    # Numba cannot cache a function without a source file, but it caches this one as part of its callers.
    return compile_function(namespace["execute_instructions"], cache=False)


execute_instructions = _compile_dispatch_loop()
