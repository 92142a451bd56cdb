"""Formatting a program as standalone NumPy code."""

from textwrap import indent

from search_spaces.programs.instructions import LABEL_REGISTER, OPS, PREDICTION_REGISTER, REGISTERS, ROW_REGISTER
from search_spaces.programs.program import Instruction, Program, list_live_registers

ZERO_EXPRESSIONS = {"s": "0.0", "v": "np.zeros(n)", "m": "np.zeros((n, n))"}
TEMPLATE = '''import numpy as np


def fit(X, y):
    """Return a function that maps a row, given as an array, to {output_description}."""
    X, y = np.asarray(X, float), {labels}
    n = X.shape[1]
    # Setup{setup}
    for i in np.random.default_rng(0).permutation(len(X)):
        # Predict{training_predict}
        # Learn{learn}

    def predict({arguments}):{predict}

    return predict
'''


def format_as_code(program: Program, is_classification: bool) -> str:
    """Return the source of a function `fit(X, y)`, which returns a function that predicts one row."""
    setup_lines, predict_lines, learn_lines = (list(map(_format_instruction, function)) for function in program)
    if is_classification:
        predict_lines.append(f"{PREDICTION_REGISTER} = 1 / (1 + np.exp(-{PREDICTION_REGISTER}))")
    fitted_registers = list_live_registers(program.predict, outputs=[PREDICTION_REGISTER], inputs=[ROW_REGISTER])
    learn_registers = list_live_registers(program.learn, inputs=[LABEL_REGISTER])
    loop_registers = list_live_registers(
        program.predict, outputs=[PREDICTION_REGISTER, *learn_registers], inputs=[ROW_REGISTER]
    )
    uninitialized_registers = list_live_registers(program.setup, outputs=loop_registers)
    zeroing_lines = [f"{name} = {ZERO_EXPRESSIONS[name[0]]}" for name in uninitialized_registers]
    return TEMPLATE.format(
        output_description="its probability of the second class" if is_classification else "its prediction",
        labels="np.unique(y, return_inverse=True)[1] * 1.0" if is_classification else "np.asarray(y, float)",
        setup=_format_block(zeroing_lines + setup_lines, depth=1),
        training_predict=_format_block([f"{ROW_REGISTER} = X[i]", *predict_lines], depth=2),
        learn=_format_block([f"{LABEL_REGISTER} = y[i]", *learn_lines], depth=2),
        arguments=", ".join([ROW_REGISTER, *(f"{name}={name}" for name in fitted_registers)]),
        predict=_format_block([*predict_lines, f"return {PREDICTION_REGISTER}"], depth=2),
    )


def _format_instruction(instruction: Instruction) -> str:
    inputs = dict(zip("ab", instruction.inputs, strict=False))
    seed = REGISTERS.index(instruction.output)
    expression = OPS[instruction.op_name].expression.format(**inputs, c=instruction.constant, n="n", seed=seed)
    return f"{instruction.output} = {expression}"


def _format_block(lines: list[str], depth: int) -> str:
    return indent("".join(f"\n{line}" for line in lines), "    " * depth)
