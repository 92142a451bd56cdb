"""A multilayer perceptron in NumPy, with the input layers of RealMLP (Holzmüller et al., 2024).

Important numeric columns get a periodic embedding, and every input gets a learned scale. Unlike scikit-learn's
perceptron, it supports any loss and anneals to meet a deadline.
"""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import Annotated

import numpy as np

from search_spaces import Float, Int, Needs, Problem, Stage, component
from search_spaces.component import SMOOTH_LEARNER_STEPS
from search_spaces.core.state import stored_as
from search_spaces.features.importance import select_numeric_columns
from search_spaces.models.minibatch import MinibatchLearner, TrainStep
from search_spaces.models.optimizers import AdamW, Muon
from search_spaces.parts import Learner, Stopping
from search_spaces.table import Matrix, Sample, Table

MAX_EMBEDDED_COLUMNS = 24
EMBEDDING_SIZE = 3  # outputs per embedded column
MAX_FIRST_LAYER_WEIGHTS = 2_000_000  # a very wide input gets a narrower network
MAX_MUON_INPUTS = 350  # AdamW trains a layer with more inputs, whose orthogonalization would be too slow
# Factors on the learning rate
MUON_LR_SCALE = 3
FREQUENCY_LR_SCALE = 10
PROJECTION_LR_SCALE = 2.5
INPUT_SCALE_LR_SCALE = 15
# Dropout masks are random windows into one precomputed array of this many batches, which is faster than sampling.
DROPOUT_POOL_BATCHES = 4


@stored_as("mlp_parameters", "weights", "biases", "input_scales", "frequencies", "phases", "projections")
@dataclass
class Parameters:
    weights: list[np.ndarray]
    biases: list[np.ndarray]
    input_scales: np.ndarray  # empty after training, when the first weights include them
    frequencies: np.ndarray  # of shape (embedded columns, frequencies, 1), as are the phases
    phases: np.ndarray
    projections: np.ndarray  # of shape (embedded columns, embedding size, frequencies)


@dataclass(frozen=True)
class Embedding:
    """The forward pass of the periodic embedding. Rows are on the last axis."""

    inputs: np.ndarray
    angles: np.ndarray
    sines: np.ndarray


@stored_as("mlp", "loss", "parameters", "embedded_columns")
class MLP(MinibatchLearner):
    """A ReLU network. Muon trains its hidden layers, and AdamW all other parameters."""

    parameters: Parameters
    batch_size_factor = 4

    def __init__(
        self,
        *,
        width: int,
        depth: int,
        epochs: int,
        learning_rate: float,
        weight_decay: float,
        dropout: float,
        frequency_count: int,
        frequency_scale: float,
    ) -> None:
        super().__init__(epochs)
        self.width = width
        self.depth = depth
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.dropout = dropout
        self.frequency_count = frequency_count
        self.frequency_scale = frequency_scale

    def initialize_training(self, train: Sample, batch_size: int) -> TrainStep:
        x = train.table.to_matrix()
        rng = train.create_rng()
        has_embedding = self.frequency_count and train.table.sparse is None
        self.embedded_columns = select_numeric_columns(train, MAX_EMBEDDED_COLUMNS) if has_embedding else np.arange(0)
        width = max(4, min(self.width, MAX_FIRST_LAYER_WEIGHTS // x.shape[1]))
        input_size = x.shape[1] + EMBEDDING_SIZE * len(self.embedded_columns)
        self.parameters = self._create_parameters([input_size, *[width] * self.depth, train.y.shape[1]], rng)
        self.parameters.biases[-1][:] = self.loss.apply_link(train.compute_baseline())[0]
        optimizers = self._create_optimizers()
        is_kept = rng.random((DROPOUT_POOL_BATCHES * batch_size, width)) >= self.dropout
        mask_pool = is_kept.astype(np.float32) / (1 - self.dropout)
        y = train.y.astype(np.float32)
        row_weights = (train.weights[:, None] / batch_size).astype(np.float32)

        def train_step(indices: np.ndarray, learning_rate_scale: float) -> None:
            mask_starts = rng.integers(len(mask_pool) - batch_size, size=self.depth)
            masks = [mask_pool[start : start + batch_size] for start in mask_starts]
            gradients = self._compute_gradients(x[indices], y[indices], row_weights[indices], masks)
            for optimizer, gradient in zip(optimizers, gradients, strict=True):
                optimizer.update_parameters(gradient, learning_rate_scale)

        return train_step

    def fit(self, train: Sample, stopping: Stopping) -> None:
        super().fit(train, stopping)
        self.parameters.weights[0], _ = self._list_layers()[0]
        self.parameters.input_scales = np.empty(0, np.float32)

    def predict(self, table: Table) -> np.ndarray:
        x, _ = self._append_embeddings(table.to_matrix())
        *hidden_layers, (output_weights, output_bias) = self._list_layers()
        for weights, bias in hidden_layers:
            x = np.maximum(x @ weights + bias, 0)
        return self.loss.apply_inverse_link(x @ output_weights + output_bias)

    def _create_parameters(self, layer_sizes: list[int], rng: np.random.Generator) -> Parameters:
        def sample_normal(std: float, *shape: int) -> np.ndarray:
            return rng.normal(0, std, shape).astype(np.float32)

        weights = [sample_normal(fan_in**-0.5, fan_in, fan_out) for fan_in, fan_out in pairwise(layer_sizes)]
        weights[-1][:] = 0
        column_count = len(self.embedded_columns)
        frequency_count = max(self.frequency_count, 1)
        return Parameters(
            weights=weights,
            biases=[np.zeros(size, np.float32) for size in layer_sizes[1:]],
            input_scales=np.ones(layer_sizes[0], np.float32),
            frequencies=sample_normal(self.frequency_scale, column_count, frequency_count, 1),
            phases=rng.uniform(-np.pi, np.pi, (column_count, frequency_count, 1)).astype(np.float32),
            projections=sample_normal(0.5 / math.sqrt(frequency_count), column_count, EMBEDDING_SIZE, frequency_count),
        )

    def _create_optimizers(self) -> list[AdamW | Muon]:
        """Return an optimizer for each array that `_compute_gradients` returns."""
        parameters = self.parameters
        rate = self.learning_rate
        optimizers: list[AdamW | Muon] = []
        for weights in parameters.weights:
            if weights is parameters.weights[-1] or len(weights) > MAX_MUON_INPUTS:
                optimizers.append(AdamW(weights, rate, self.weight_decay))
            else:
                optimizers.append(Muon(weights, MUON_LR_SCALE * rate, self.weight_decay))
        optimizers += [AdamW(bias, rate) for bias in parameters.biases]
        optimizers.append(AdamW(parameters.input_scales, INPUT_SCALE_LR_SCALE * rate))
        if len(self.embedded_columns):
            optimizers.append(AdamW(parameters.frequencies, FREQUENCY_LR_SCALE * rate))
            optimizers.append(AdamW(parameters.phases, FREQUENCY_LR_SCALE * rate))
            optimizers.append(AdamW(parameters.projections, PROJECTION_LR_SCALE * rate))
        return optimizers

    def _list_layers(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Return the weights and bias of each layer. The input scales are multiplied into the first weights."""
        first_weights, *other_weights = self.parameters.weights
        if len(self.parameters.input_scales):
            first_weights = self.parameters.input_scales[:, None] * first_weights
        return list(zip([first_weights, *other_weights], self.parameters.biases, strict=True))

    def _append_embeddings(self, x: Matrix) -> tuple[Matrix, Embedding | None]:
        if not len(self.embedded_columns):
            return x, None
        inputs = x.T[self.embedded_columns]
        angles = self.parameters.frequencies * inputs[:, None, :] + self.parameters.phases
        sines = np.sin(angles)
        outputs = (self.parameters.projections @ sines).reshape(-1, len(x))
        return np.hstack([x, outputs.T]), Embedding(inputs, angles, sines)

    def _compute_gradients(
        self, x: Matrix, y: np.ndarray, row_weights: np.ndarray, dropout_masks: list[np.ndarray]
    ) -> list[np.ndarray]:
        """Return the gradients of one batch's loss, in the order of the fields of `Parameters`."""
        layers = self._list_layers()
        embedded_x, embedding = self._append_embeddings(x)
        activations = [embedded_x]
        gates = []  # the derivative of ReLU and dropout together
        for (weights, bias), dropout_mask in zip(layers[:-1], dropout_masks, strict=True):
            preactivation = activations[-1] @ weights
            preactivation += bias
            gates.append(dropout_mask * (preactivation > 0))
            activations.append(preactivation * gates[-1])
        output_weights, output_bias = layers[-1]
        predictions = self.loss.apply_inverse_link(activations[-1] @ output_weights + output_bias)

        deltas = [self.loss.compute_gradient(y, predictions) * row_weights]
        for (weights, _), gate in zip(reversed(layers[1:]), reversed(gates), strict=True):
            deltas.insert(0, np.dot(deltas[0], weights.T) * gate)
        weight_gradients = [activation.T @ delta for activation, delta in zip(activations, deltas, strict=True)]
        scale_gradient = np.einsum("ij,ij->i", weight_gradients[0], self.parameters.weights[0])
        weight_gradients[0] *= self.parameters.input_scales[:, None]
        gradients = [*weight_gradients, *(delta.sum(axis=0) for delta in deltas), scale_gradient]
        if embedding:
            first_weights, _ = layers[0]
            gradients += self._compute_embedding_gradients(embedding, first_weights[x.shape[1] :] @ deltas[0].T)
        return gradients

    def _compute_embedding_gradients(self, embedding: Embedding, output_gradient: np.ndarray) -> list[np.ndarray]:
        output_gradient = output_gradient.reshape(len(self.embedded_columns), EMBEDDING_SIZE, -1)
        angle_gradient = self.parameters.projections.mT @ output_gradient
        angle_gradient *= np.cos(embedding.angles)
        return [
            angle_gradient @ embedding.inputs[:, :, None],
            angle_gradient.sum(axis=2, keepdims=True),
            output_gradient @ embedding.sines.mT,
        ]


@component(
    Stage.MODEL,
    needs=Needs(scaled=True),
    starts_with=(*SMOOTH_LEARNER_STEPS, "evolved_features", "fold_average"),
    order=2,
    cost=2,
)
def neural_network(
    problem: Problem,
    width: Annotated[int, Int(32, 384, log=True)] = 96,
    depth: Annotated[int, Int(1, 4)] = 2,
    epochs: Annotated[int, Int(5, 150, log=True)] = 20,
    rate: Annotated[float, Float(0.001, 0.03, log=True)] = 0.006,
    decay: Annotated[float, Float(0.003, 3, log=True)] = 0.5,
    dropout: Annotated[float, Float(0, 0.5)] = 0.1,
    waves: Annotated[int, Int(0, 12)] = 8,
    pitch: Annotated[float, Float(0.3, 30, log=True)] = 1.0,
) -> Learner:
    return MLP(
        width=width,
        depth=depth,
        epochs=epochs,
        learning_rate=rate,
        weight_decay=decay,
        dropout=dropout,
        frequency_count=waves,
        frequency_scale=pitch,
    )
