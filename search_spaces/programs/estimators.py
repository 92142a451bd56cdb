"""A program as a scikit-learn estimator, and as a learner in the search space."""

from typing import Annotated, Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from search_spaces import Choice, Component, Float, Needs, Problem, Stage, Task, component
from search_spaces.component import rename_component
from search_spaces.programs.instructions import PREDICTION_REGISTER, ROW_REGISTER
from search_spaces.programs.interpreter import MAX_COLUMNS, Machine, fit_rows, load_program, predict_rows
from search_spaces.programs.packing import pack_program
from search_spaces.programs.printing import format_as_code
from search_spaces.programs.program import Program, list_live_registers


class Discovered(BaseEstimator):
    """The base class of the estimators that run a program. `str(estimator)` is equivalent standalone NumPy code.

    Args:
        program: The program's text: its Setup, Predict and Learn functions, separated by `|`.

    Attributes:
        discovery: On an estimator that `automl.discover` returned, the search's `cost`, `programs`, `seconds`,
            `origin` and `run`. Otherwise None.
        registers_: After `fit`, the values of the registers that predicting requires, by name.
    """

    is_classification = False
    discovery: Any = None

    def __init__(self, program: str = " |  | ") -> None:
        self.program = program

    def __str__(self) -> str:
        return format_as_code(Program.parse(self.program), self.is_classification)

    def component(self, name: str = "discovered") -> Component:
        """Create a learner that runs this program, for regression and classification alike.

        Args:
            name: The component's name. It replaces any other component of the same name.

        Returns:
            A component to pass to `SearchSpace.plus`.

        Raises:
            ValueError: If `program` is invalid.
        """
        program = str(Program.parse(self.program))

        @component(
            Stage.MODEL, needs=Needs(scaled=True), suits=lambda problem: problem.columns <= MAX_COLUMNS, cost=0.1
        )
        @rename_component(name)
        def build_estimator(
            problem: Problem,
            program: Annotated[str, Choice(program)] = program,
            row_norm: Annotated[float, Float(0.05, 5, log=True)] = 0.5,  # acts as the learning rate
        ) -> Any:
            scaler = FunctionTransformer(lambda x: x * (row_norm / np.sqrt(x.shape[1])))
            if problem.task is Task.REGRESSION:
                return make_pipeline(scaler, DiscoveredRegressor(program))
            return make_pipeline(scaler, OneVsRestClassifier(DiscoveredClassifier(program)))

        return build_estimator

    def _fit_registers(self, x: np.ndarray, y: np.ndarray) -> Self:
        row_count, column_count = x.shape
        if column_count > MAX_COLUMNS:
            raise ValueError(f"X has {column_count:,} columns, but a program supports at most {MAX_COLUMNS}")
        program = Program.parse(self.program)
        machine = self._create_machine(program)
        order = np.random.default_rng(0).permutation(row_count)
        labels = y[order].astype(float)
        fit_rows(machine, x[order], labels, column_count=column_count, is_classification=self.is_classification)
        names = list_live_registers(program.predict, outputs=[PREDICTION_REGISTER], inputs=[ROW_REGISTER])
        self.registers_ = {name: machine.get_register(name).copy() for name in names}
        return self

    def _compute_outputs(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        x = validate_data(self, X, reset=False, dtype=np.float64, order="C", force_writeable=True)
        machine = self._create_machine(Program.parse(self.program))
        for name, values in self.registers_.items():
            machine.get_register(name)[:] = values
        outputs = np.empty(len(x))
        predict_rows(machine, x, outputs, column_count=x.shape[1], is_classification=self.is_classification)
        return outputs

    def _create_machine(self, program: Program) -> Machine:
        machine = Machine.create(self.n_features_in_)
        load_program(machine, pack_program(program))
        return machine


class DiscoveredRegressor(RegressorMixin, Discovered):
    """A scikit-learn regressor that runs a discovered program. `str(regressor)` is equivalent NumPy code.

    Args:
        program: The program's text, such as the `program` attribute of the result of `automl.discover`.
    """

    def fit(self, X: Any, y: Any) -> Self:
        """Train the program in one pass over the shuffled rows.

        Args:
            X: Finite numbers, of shape (rows, columns).
            y: The target value of each row.

        Returns:
            This regressor.

        Raises:
            ValueError: If `program` is invalid, or `X` has more than 256 columns.
        """
        x, y = validate_data(self, X, y, dtype=np.float64, order="C", y_numeric=True)
        return self._fit_registers(x, y)

    def predict(self, X: Any) -> np.ndarray:
        """Predict the target.

        Args:
            X: Finite numbers, with the columns that were passed to `fit`.

        Returns:
            One value per row.
        """
        return self._compute_outputs(X)


class DiscoveredClassifier(ClassifierMixin, Discovered):
    """A binary scikit-learn classifier that runs a discovered program. `str(classifier)` is equivalent NumPy code.

    The program receives the classes as 0 and 1, and its output is passed through a sigmoid.

    Args:
        program: The program's text, such as the `program` attribute of the result of `automl.discover`.
    """

    is_classification = True

    def fit(self, X: Any, y: Any) -> Self:
        """Train the program in one pass over the shuffled rows.

        Args:
            X: Finite numbers, of shape (rows, columns).
            y: The class of each row.

        Returns:
            This classifier.

        Raises:
            ValueError: If `program` is invalid, `X` has more than 256 columns, or `y` does not have two classes.
        """
        x, y = validate_data(self, X, y, dtype=np.float64, order="C")
        check_classification_targets(y)
        self.classes_, class_indices = np.unique(y, return_inverse=True)
        if (class_count := len(self.classes_)) != 2:
            raise ValueError(f"y must have 2 classes, but has {class_count}. For more, use OneVsRestClassifier.")
        return self._fit_registers(x, class_indices)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Predict the probability of each class.

        Args:
            X: Finite numbers, with the columns that were passed to `fit`.

        Returns:
            An array of shape (rows, 2), in the order of `classes_`.
        """
        probabilities = self._compute_outputs(X)
        return np.column_stack([1 - probabilities, probabilities])

    def predict(self, X: Any) -> np.ndarray:
        """Predict the more probable class.

        Args:
            X: Finite numbers, with the columns that were passed to `fit`.

        Returns:
            One class per row.
        """
        return self.classes_[(self._compute_outputs(X) > 0.5).astype(int)]
