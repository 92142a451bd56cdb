"""The instruction set, from which the interpreter, the printer, the parser and the mutations are all derived."""

from dataclasses import dataclass

# A register's name is its type code and a number. A vector has one element per column, and a matrix is square.
TYPE_NAMES = {"s": "scalar", "v": "vector", "m": "matrix"}
REGISTER_COUNTS = {"s": 8, "v": 8, "m": 3}
REGISTERS = [f"{type_code}{number}" for type_code, count in REGISTER_COUNTS.items() for number in range(count)]
LABEL_REGISTER = "s0"
PREDICTION_REGISTER = "s1"
ROW_REGISTER = "v0"


@dataclass(frozen=True)
class Op:
    """An operation, defined by expression templates.

    In a template, `{a}` and `{b}` are the inputs, `{c}` is the constant, and `{n}` is the column count. In the
    interpreter's templates, `{a}` is the input's element at the output element's index, `{a_i}` and `{a_j}` are a
    vector's elements at the output's row and column, and `{a_k}` is the element at the summation index.
    """

    name: str
    output_type: str
    input_types: str  # one type code per input
    expression: str  # NumPy code for the whole output, as it is printed
    element_expression: str = ""  # the interpreter's code for one output element, if it differs from `expression`
    summand: str = ""  # summed over the index `k`. `element_expression` refers to the sum as `total`

    @property
    def has_constant(self) -> bool:
        return "{c}" in self.expression


BINARY_EXPRESSIONS = {
    "add": "{a} + {b}",
    "subtract": "{a} - {b}",
    "multiply": "{a} * {b}",
    "divide": "np.divide({a}, {b})",
    "maximum": "np.maximum({a}, {b})",
    "minimum": "np.minimum({a}, {b})",
}
UNARY_EXPRESSIONS = {"abs": "np.abs({a})", "step": "({a} > 0) * 1.0", "tanh": "np.tanh({a})"}
SCALAR_FUNCTIONS = ("exp", "log", "sqrt", "sin", "cos", "arctan")
# The seed is the output register's index, so that a fit is deterministic.
RANDOM_EXPRESSION = "{c} * np.random.default_rng({seed}).standard_normal"

OPS = {
    op.name: op
    for op in [
        Op("constant", "s", "", expression="{c}"),
        Op("vector_constant", "v", "", expression="np.full({n}, {c})", element_expression="{c}"),
        Op("vector_draw", "v", "", expression=RANDOM_EXPRESSION + "({n})", element_expression="{c} * {noise}"),
        Op("matrix_draw", "m", "", expression=RANDOM_EXPRESSION + "(({n}, {n}))", element_expression="{c} * {noise}"),
        *(
            Op(f"{type_name}_{name}", type_code, type_code * 2, expression=expression)
            for type_code, type_name in TYPE_NAMES.items()
            for name, expression in BINARY_EXPRESSIONS.items()
        ),
        *(
            Op(f"{TYPE_NAMES[type_code]}_{name}", type_code, type_code, expression=expression)
            for type_code in "sv"
            for name, expression in UNARY_EXPRESSIONS.items()
        ),
        *(Op(name, "s", "s", expression=f"np.{name}({{a}})") for name in SCALAR_FUNCTIONS),
        Op("broadcast", "v", "s", expression="np.full({n}, {a})", element_expression="{a}"),
        Op("vector_scale", "v", "sv", expression="{a} * {b}"),
        Op("matrix_scale", "m", "sm", expression="{a} * {b}"),
        Op("dot", "s", "vv", expression="{a} @ {b}", element_expression="total", summand="{a_k} * {b_k}"),
        Op(
            "norm",
            "s",
            "v",
            expression="np.linalg.norm({a})",
            element_expression="np.sqrt(total)",
            summand="{a_k} * {a_k}",
        ),
        Op("mean", "s", "v", expression="np.mean({a})", element_expression="total / {n}", summand="{a_k}"),
        Op("outer", "m", "vv", expression="np.outer({a}, {b})", element_expression="{a_i} * {b_j}"),
        Op("matrix_vector", "v", "mv", expression="{a} @ {b}", element_expression="total", summand="{a_k} * {b_k}"),
        Op(
            "row_norms",
            "v",
            "m",
            expression="np.linalg.norm({a}, axis=1)",
            element_expression="np.sqrt(total)",
            summand="{a_k} * {a_k}",
        ),
        Op("row_means", "v", "m", expression="np.mean({a}, axis=1)", element_expression="total / {n}", summand="{a_k}"),
    ]
}

LINEAR_OPS = ("constant", "scalar_subtract", "scalar_multiply", "vector_scale", "vector_add", "dot")
NETWORK_OPS = (
    *LINEAR_OPS,
    *("vector_draw", "matrix_draw", "matrix_vector", "vector_maximum", "vector_step", "vector_multiply"),
    *("scalar_add", "outer", "matrix_add"),
)
OP_SETS = {"linear": LINEAR_OPS, "network": NETWORK_OPS, "full": tuple(OPS)}
