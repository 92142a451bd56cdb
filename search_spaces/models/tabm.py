"""TabM (Gorishniy et al., 2025): an ensemble of networks that share their hidden layers.

Training uses PyTorch, on a GPU if there is one. Prediction uses only NumPy.
"""

from collections.abc import Callable
from importlib.util import find_spec
from itertools import pairwise
from typing import Annotated, Any

import numpy as np

from search_spaces import Float, Int, Needs, Problem, Stage, component
from search_spaces.component import SMOOTH_LEARNER_STEPS
from search_spaces.core.state import stored_as
from search_spaces.features.importance import select_numeric_columns
from search_spaces.models.minibatch import MinibatchLearner, TrainStep
from search_spaces.models.mlp import DROPOUT_POOL_BATCHES
from search_spaces.parts import Learner, Stopping
from search_spaces.table import Sample, Table

FREQUENCY_COUNT = 6  # the number of frequencies for each embedded column
PREDICTION_BATCH_ROWS = 512
MAX_EMBEDDING_SIZE = 128  # for all columns together


def select_embedded_columns(train: Sample, frequency_count: int) -> np.ndarray:
    """Return the input column of each unit of a periodic embedding with `frequency_count` units per column."""
    if not frequency_count or train.table.sparse is not None:
        return np.empty(0, int)
    return select_numeric_columns(train, MAX_EMBEDDING_SIZE // frequency_count).repeat(frequency_count)


@stored_as("tabm", "loss", "parameters", "embedded_columns")
class TabM(MinibatchLearner):
    """An ensemble in which each member has its own input scales and output layer."""

    def __init__(
        self,
        *,
        member_count: int,
        width: int,
        depth: int,
        epochs: int,
        learning_rate: float,
        weight_decay: float,
        dropout: float,
        frequency_scale: float,
    ) -> None:
        super().__init__(epochs)
        self.member_count = member_count
        self.width = width
        self.depth = depth
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.dropout = dropout
        self.frequency_scale = frequency_scale

    def initialize_training(self, train: Sample, batch_size: int) -> TrainStep:
        import torch

        device = "cuda" if torch.cuda.is_available() else "cpu"
        self.embedded_columns = select_embedded_columns(train, FREQUENCY_COUNT)
        x = torch.tensor(train.table.to_matrix(), device=device)
        self.parameters = [
            torch.tensor(array, dtype=x.dtype, device=device, requires_grad=True)
            for array in self._create_initial_parameters(train, column_count=x.shape[1])
        ]
        optimizer = torch.optim.AdamW(self.parameters, betas=(0.9, 0.98), weight_decay=self.weight_decay, fused=True)
        generator = torch.Generator(device).manual_seed(train.seed)
        pool_rows = DROPOUT_POOL_BATCHES * batch_size
        noise = torch.rand((self.member_count, pool_rows, self.width), generator=generator, device=device)
        mask_pool = (noise >= self.dropout) / (1 - self.dropout)
        rng = train.create_rng()

        def apply_relu_and_dropout(preactivation: Any) -> Any:
            return preactivation.relu() * mask_pool.narrow(1, int(rng.integers(pool_rows - batch_size)), batch_size)

        def train_step(indices: np.ndarray, learning_rate_scale: float) -> None:
            scores = self._compute_scores(
                x[indices], self.parameters, namespace=torch, activation=apply_relu_and_dropout
            )
            predictions = self._apply_inverse_link(scores.numpy(force=True))
            row_weights = train.weights[indices, None] / batch_size
            score_gradient = self.loss.compute_gradient(train.y[indices], predictions) * row_weights
            optimizer.zero_grad()
            scores.backward(torch.as_tensor(score_gradient, dtype=x.dtype, device=device))
            optimizer.param_groups[0]["lr"] = self.learning_rate * learning_rate_scale
            optimizer.step()

        return train_step

    def fit(self, train: Sample, stopping: Stopping) -> None:
        super().fit(train, stopping)
        self.parameters = self._get_numpy_parameters()

    def predict(self, table: Table) -> np.ndarray:
        x = table.to_matrix()
        parameters = self._get_numpy_parameters()
        predictions = []
        for start in range(0, len(x), PREDICTION_BATCH_ROWS):
            batch = x[start : start + PREDICTION_BATCH_ROWS]
            scores = self._compute_scores(batch, parameters, namespace=np, activation=_apply_relu)
            predictions.append(self._apply_inverse_link(scores).mean(axis=0))
        return np.vstack(predictions)

    def _compute_scores(
        self, x: Any, parameters: list[Any], *, namespace: Any, activation: Callable[[Any], Any]
    ) -> Any:
        """Return raw scores of shape (members, rows, outputs). `namespace` is the module `numpy` or `torch`."""
        frequencies, phases, input_scales, *hidden_parameters, output_weights, output_bias = parameters
        embeddings = namespace.sin(x[:, self.embedded_columns] * frequencies + phases)
        x = namespace.hstack([x, embeddings]) * input_scales
        for weights, bias in zip(hidden_parameters[::2], hidden_parameters[1::2], strict=True):
            x = activation(x @ weights + bias)
        return x @ output_weights + output_bias

    def _apply_inverse_link(self, scores: np.ndarray) -> np.ndarray:
        return self.loss.apply_inverse_link(scores.reshape(-1, scores.shape[2])).reshape(scores.shape)

    def _get_numpy_parameters(self) -> list[np.ndarray]:
        return [array if isinstance(array, np.ndarray) else array.numpy(force=True) for array in self.parameters]

    def _create_initial_parameters(self, train: Sample, column_count: int) -> list[np.ndarray]:
        rng = train.create_rng()
        embedding_size = len(self.embedded_columns)
        layer_sizes = [column_count + embedding_size, *[self.width] * self.depth]
        frequencies = rng.normal(0, self.frequency_scale, embedding_size)
        phases = rng.uniform(-np.pi, np.pi, embedding_size)
        input_scales = rng.normal(size=(self.member_count, 1, layer_sizes[0]))
        hidden_parameters = []
        for fan_in, fan_out in pairwise(layer_sizes):
            hidden_parameters += [rng.normal(0, fan_in**-0.5, (fan_in, fan_out)), np.zeros(fan_out)]
        output_weights = np.zeros((self.member_count, self.width, train.y.shape[1]))
        output_bias = np.tile(self.loss.apply_link(train.compute_baseline()), (self.member_count, 1, 1))
        return [frequencies, phases, input_scales, *hidden_parameters, output_weights, output_bias]


def _apply_relu(x: np.ndarray) -> np.ndarray:
    return np.maximum(x, 0)


@component(
    Stage.MODEL,
    needs=Needs(scaled=True),
    suits=lambda problem: not (problem.sparse or problem.media) and find_spec("torch"),
    starts_with=SMOOTH_LEARNER_STEPS,
    order=9,
    cost=15,
    imports=("torch",),
)
def tabm(
    problem: Problem,
    members: Annotated[int, Int(4, 32, log=True)] = 8,
    width: Annotated[int, Int(64, 512, log=True)] = 128,
    depth: Annotated[int, Int(1, 4)] = 2,
    epochs: Annotated[int, Int(10, 200, log=True)] = 30,
    rate: Annotated[float, Float(0.001, 0.03, log=True)] = 0.008,
    decay: Annotated[float, Float(0.003, 1, log=True)] = 0.05,
    dropout: Annotated[float, Float(0, 0.5)] = 0.1,
    pitch: Annotated[float, Float(0.3, 30, log=True)] = 1.5,
) -> Learner:
    return TabM(
        member_count=members,
        width=width,
        depth=depth,
        epochs=epochs,
        learning_rate=rate,
        weight_decay=decay,
        dropout=dropout,
        frequency_scale=pitch,
    )
