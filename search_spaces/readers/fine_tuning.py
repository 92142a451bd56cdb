"""A learner that fine-tunes the last layers of a pretrained encoder."""

from copy import deepcopy
from functools import cached_property
from typing import Annotated, Any

import numpy as np

from search_spaces import Component, Float, Int, Needs, Problem, Stage, component
from search_spaces.component import Reads, rename_component
from search_spaces.core.media import BATCH_SIZE
from search_spaces.core.state import stored_as
from search_spaces.models.minibatch import MinibatchLearner, TrainStep
from search_spaces.parts import Learner, Stopping
from search_spaces.readers.extractor import MediaFeatures
from search_spaces.readers.pretrained import POOLED_DEPTHS
from search_spaces.table import Sample, Table

HEAD_LEARNING_RATE = 0.003
SCALING_ROW_COUNT = 1024  # the number of rows from which the embeddings' mean and standard deviation are estimated
# A trial's cost in forward passes over all rows, including all folds, the refit, backpropagation and validation.
FORWARD_PASS_COUNT = 40


@stored_as(
    "fine_tuned_encoder",
    "columns",
    "loss",
    "parameters",
    "offset",
    "layer_count",
    "center",
    "scale",
    encoding="pinned_encoder",
)
class FineTunedEncoder(MinibatchLearner):
    """Trains an encoder's last `layer_count` layers and a linear head, on the columns of the encoder's modality only.

    `parameters` holds the parameters of those layers, followed by the head's weights.
    """

    def __init__(self, extractor: MediaFeatures, *, layer_count: int, epochs: int, learning_rate: float) -> None:
        super().__init__(epochs)
        self.modality = extractor.modality
        self.encoders = extractor.encoders
        self.layer_count = layer_count
        self.learning_rate = learning_rate

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_network"}

    def initialize_training(self, train: Sample, batch_size: int) -> TrainStep:
        import torch

        self.columns = [index for index, media in enumerate(train.table.media) if media.modality is self.modality]
        self.pinned_encoder = train.table.media[self.columns[0]].pin(self.encoders[0])
        self._fit_scaling(train.table)
        self.offset = self.loss.apply_link(train.compute_baseline())
        self.parameters = []  # makes `_network` start from the pretrained values
        layer_parameters = list(self._get_tuned_layers(self._network).parameters())
        head = torch.zeros((len(self.center), train.y.shape[1]), device=self._network.device)
        # The updates are too small for bfloat16, so the optimizer works on float32 copies.
        self.parameters = [tensor.detach().float().clone().requires_grad_() for tensor in (*layer_parameters, head)]
        optimizer = torch.optim.AdamW([{"params": self.parameters[:-1]}, {"params": self.parameters[-1:]}], fused=True)

        def train_step(row_indices: np.ndarray, learning_rate_scale: float) -> None:
            raw_scores = self._compute_raw_scores(train.table[row_indices])
            predictions = self.loss.apply_inverse_link(raw_scores.numpy(force=True) + self.offset)
            row_weights = train.weights[row_indices, None] / batch_size
            score_gradient = self.loss.compute_gradient(train.y[row_indices], predictions) * row_weights
            gradients = torch.autograd.grad(
                raw_scores, [*layer_parameters, self.parameters[-1]], torch.as_tensor(score_gradient).to(raw_scores)
            )
            for parameter, gradient in zip(self.parameters, gradients, strict=True):
                parameter.grad = gradient.float()
            layer_group, head_group = optimizer.param_groups
            layer_group["lr"] = self.learning_rate * learning_rate_scale
            head_group["lr"] = HEAD_LEARNING_RATE * learning_rate_scale
            optimizer.step()
            self._copy_parameters_to(self._network)

        return train_step

    def fit(self, train: Sample, stopping: Stopping) -> None:
        super().fit(train, stopping)
        self.parameters = [parameter.numpy(force=True) for parameter in self.parameters]
        del self._network  # the cached network has the last step's parameters, which need not be the best

    def predict(self, table: Table) -> np.ndarray:
        import torch

        batches = (table[start : start + BATCH_SIZE] for start in range(0, len(table), BATCH_SIZE))
        with torch.no_grad():
            raw_scores = np.vstack([self._compute_raw_scores(batch).numpy(force=True) for batch in batches])
        return self.loss.apply_inverse_link(raw_scores + self.offset)

    def _fit_scaling(self, table: Table) -> None:
        """Set the mean and standard deviation of the head's inputs from the frozen encoder's last layer."""
        blocks = []
        for column in self.columns:
            features = table.media[column][:SCALING_ROW_COUNT].compute_features(self.pinned_encoder)
            blocks.append(features.reshape(len(features), len(POOLED_DEPTHS), -1)[:, -1])
        embeddings = np.hstack(blocks, dtype=np.float32)
        self.center = np.nanmean(embeddings, axis=0)
        self.scale = np.nanstd(embeddings, axis=0) + np.float32(1e-3)

    @cached_property
    def _network(self) -> Any:
        """A copy of the encoder's network that shares the frozen parameters with it."""
        frozen_network = self.pinned_encoder.network
        tuned_ids = set(map(id, self._get_tuned_layers(frozen_network).parameters()))
        shared_parameters = {
            id(tensor): tensor for tensor in frozen_network.parameters() if id(tensor) not in tuned_ids
        }
        network = deepcopy(frozen_network, memo=shared_parameters)
        self._get_tuned_layers(network).requires_grad_()
        self._copy_parameters_to(network)
        return network

    def _get_tuned_layers(self, network: Any) -> Any:
        import torch

        layers = next(module for module in network.modules() if isinstance(module, torch.nn.ModuleList))
        return layers[-self.layer_count :]

    def _copy_parameters_to(self, network: Any) -> None:
        import torch

        for parameter, value in zip(self._get_tuned_layers(network).parameters(), self.parameters, strict=False):
            parameter.data.copy_(torch.as_tensor(value).detach())

    def _compute_raw_scores(self, table: Table) -> Any:
        """Return the head's output, without `offset`. A missing or unreadable item contributes zero."""
        import torch

        embeddings = []
        readable_masks = []
        for column in self.columns:
            media = table.media[column]
            inputs, is_readable = self.pinned_encoder.preprocess_batch(
                media.items[media.item_indices].tolist(), media.thread_count
            )
            media.record_failures(~is_readable)
            last_layer = self.pinned_encoder.embed_inputs(self._network, inputs)[:, -1].flatten(1)
            embeddings.append(last_layer)
            readable_masks.append(np.broadcast_to(is_readable[:, None], last_layer.shape))
        device = self._network.device
        center = torch.as_tensor(self.center, device=device)
        inverse_scale = torch.as_tensor(np.where(np.hstack(readable_masks), 1 / self.scale, 0), device=device)
        head = torch.as_tensor(self.parameters[-1], device=device)
        return (torch.cat(embeddings, 1) - center) * inverse_scale @ head


def create_fine_tuning_learner(extractor: Component) -> Component:
    """Return the learner `tuned_<name>`, which fine-tunes the encoder of the pretrained feature `extractor`."""
    assert extractor.reads

    @component(
        Stage.MODEL,
        needs=Needs(sparse=True),
        reads=Reads(extractor.reads.modality, passes=FORWARD_PASS_COUNT),
        suits=extractor.suits,
        order=10,
        cost=30,
    )
    @rename_component(f"tuned_{extractor.name}")
    def build_learner(
        problem: Problem,
        layers: Annotated[int, Int(1, 4)] = 2,
        epochs: Annotated[int, Int(2, 10, log=True)] = 3,
        rate: Annotated[float, Float(1e-5, 1e-3, log=True)] = 2e-4,
    ) -> Learner:
        step = extractor.build(extractor.default, problem)
        return FineTunedEncoder(step, layer_count=layers, epochs=epochs, learning_rate=rate)

    return build_learner
