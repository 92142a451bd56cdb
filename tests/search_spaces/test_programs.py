"""The interpreter, the printer, the parser and the mutations of programs."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone

from search_spaces.programs.estimators import DiscoveredClassifier, DiscoveredRegressor
from search_spaces.programs.instructions import OPS
from search_spaces.programs.interpreter import eliminate_dead_code
from search_spaces.programs.mutation import MutationSpace, mutate_program
from search_spaces.programs.packing import pack_program, unpack_program
from search_spaces.programs.program import Instruction, Program
from tests.programs import SGD_PROGRAM

pytestmark = pytest.mark.extra

RNG = np.random.default_rng(0)
COEFFICIENTS = [1.0, -2.0, 0.5]
X = RNG.standard_normal((12, 3))
Y = X @ COEFFICIENTS
NEW_X = RNG.standard_normal((5, 3))
LONG_X = RNG.standard_normal((500, 3))


@st.composite
def draw_instruction(draw):
    op = OPS[draw(st.sampled_from(list(OPS)))]
    output, *inputs = (f"{type_code}{draw(st.integers(0, 1))}" for type_code in op.output_type + op.input_types)
    constant = draw(st.sampled_from([-0.3, 0.7])) if op.has_constant else None
    return Instruction(op.name, output, tuple(inputs), constant=constant)


FUNCTIONS = st.lists(draw_instruction(), max_size=8).map(tuple)
PROGRAMS = st.builds(Program, setup=FUNCTIONS, predict=FUNCTIONS, learn=FUNCTIONS)


def predict_and_check_printed_code(program, is_classification=False):
    """Return the interpreter's predictions for `NEW_X`, after asserting that the printed code matches them."""
    y = np.where(Y > 0, "yes", "no") if is_classification else Y
    estimator_class = DiscoveredClassifier if is_classification else DiscoveredRegressor
    estimator = estimator_class(str(program)).fit(X, y)
    predictions = estimator.predict_proba(NEW_X)[:, 1] if is_classification else estimator.predict(NEW_X)
    namespace = {}
    exec(str(estimator), namespace)
    with np.errstate(all="ignore"):
        predict_row = namespace["fit"](X, y)
        printed_predictions = np.array([predict_row(row) for row in NEW_X], float)
    np.testing.assert_allclose(printed_predictions, predictions, rtol=1e-6, atol=1e-9)
    return predictions


@settings(max_examples=30)
@given(PROGRAMS)
def test_program_round_trips_through_text_and_array(program):
    assert Program.parse(str(program)) == program
    assert unpack_program(pack_program(program)) == program


@pytest.mark.slow
@settings(max_examples=120)
@given(PROGRAMS, st.booleans())
def test_dead_code_elimination_preserves_printed_and_interpreted_predictions(program, is_classification):
    live_program = unpack_program(eliminate_dead_code(pack_program(program)))
    expected = predict_and_check_printed_code(program, is_classification)
    np.testing.assert_array_equal(predict_and_check_printed_code(live_program, is_classification), expected)


@pytest.mark.parametrize("op", OPS.values(), ids=OPS)
def test_interpreter_matches_printed_code_for_each_op(op):
    """To test in-place operation, the output reuses the last input register of the same type, if there is one."""
    initialization = "s2 = norm(v0); s3 = mean(v0); v2 = vector_draw(-0.5); v3 = vector_add(v0, v2); m0 = outer(v0, v2)"
    initialized_registers = {"s": ["s2", "s3"], "v": ["v2", "v3"], "m": ["m0", "m1"]}
    inputs = [initialized_registers[type_code][index] for index, type_code in enumerate(op.input_types)]
    output = next((name for name in reversed(inputs) if name[0] == op.output_type), f"{op.output_type}2")
    instruction = Instruction(op.name, output, tuple(inputs), constant=0.4 if op.has_constant else None)
    reduction = {
        "s": f"s1 = scalar_add({output}, s7)",
        "v": f"s1 = dot({output}, v0)",
        "m": f"v1 = matrix_vector({output}, v0); s1 = norm(v1)",
    }[op.output_type]
    program = f"m1 = matrix_draw(0.9) | {initialization}; {instruction}; {reduction} | "
    predictions = predict_and_check_printed_code(program)
    assert np.isfinite(predictions).all()
    assert predictions.any()


def test_predict_cannot_read_the_label_of_its_row():
    predictions = DiscoveredRegressor(" | s1 = scalar_add(s0, s7) | ").fit(X, Y).predict(X)
    assert np.count_nonzero(predictions == Y) == 1  # the label register holds the last training row's label


def test_predict_restores_registers_after_each_row():
    row_counter = DiscoveredRegressor("s2 = constant(1.0) | s1 = scalar_add(s1, s2) | ").fit(X, Y)
    assert row_counter.predict(NEW_X).tolist() == [len(X) + 1] * len(NEW_X)


def test_regressor_supports_clone_and_pickle():
    regressor = clone(DiscoveredRegressor(SGD_PROGRAM)).fit(LONG_X, LONG_X @ COEFFICIENTS)
    np.testing.assert_allclose(pickle.loads(pickle.dumps(regressor)).predict(X), Y)


def test_fitted_estimator_keeps_only_registers_that_predict_reads():
    assert list(DiscoveredRegressor(SGD_PROGRAM).fit(X, Y).registers_) == ["v1"]


def test_classifier_predicts_class_labels():
    labels = np.where(LONG_X[:, 0] > 0, "yes", "no")
    assert DiscoveredClassifier(SGD_PROGRAM).fit(LONG_X, labels).score(LONG_X, labels) > 0.9


def test_mutated_programs_are_valid_and_use_only_allowed_ops():
    op_names = ["constant", "dot", "outer"]
    space = MutationSpace.from_op_names(op_names)
    packed_program = pack_program(Program())
    used_op_names = set()
    for _ in range(1000):
        mutate_program(packed_program, space)
        used_op_names |= unpack_program(packed_program).op_names
    assert used_op_names == set(op_names)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("s1 = dot(v0, v1)", "three functions"),
        (" | s1 = system(v0) | ", "unknown instruction 'system'"),
        (" | s1 = dot(v0, s1) | ", "has the registers"),
        (" | s1 = dot(v0, v99) | ", "has the registers"),
        (" | s1 = constant(1e999) | ", "has the constant inf"),
        (" | s1 = constant(s2) | ", "has the registers"),
        (" | s1 = constant(__import__('os')) | ", "cannot parse"),
        (" | " + "s1 = norm(v0); " * 21 + "| ", "21 instructions"),
    ],
)
def test_invalid_program_raises_on_fit_and_str(text, message):
    estimator = DiscoveredRegressor(text)
    with pytest.raises(ValueError, match=message):
        estimator.fit(X, Y)
    with pytest.raises(ValueError, match=message):
        str(estimator)
