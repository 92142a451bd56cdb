import numpy as np
import pytest

from search_spaces.models.mlp import neural_network
from search_spaces.models.optimizers import Muon
from tests.tables import make_linear_data, make_training_data


def test_gradients_match_finite_differences():
    x, y = make_linear_data(20, 3)
    data = make_training_data((x, y > 0))
    network = neural_network.build(neural_network.gene(width=32, waves=2), data.problem)
    network.loss = data.sample.loss
    network.initialize_training(data.sample, batch_size=20)
    rng = np.random.default_rng(0)
    parameters = network.parameters
    for name, value in vars(parameters).items():  # in float64, and away from the initial zeros
        perturbed = [array + rng.normal(0, 0.1, array.shape) for array in value]
        setattr(parameters, name, perturbed if isinstance(value, list) else np.array(perturbed))
    arrays = [*parameters.weights, *parameters.biases, parameters.input_scales]
    arrays += [parameters.frequencies, parameters.phases, parameters.projections]
    gradients = network._compute_gradients(data.sample.table.numbers, data.sample.y, np.ones((20, 1)), [1.0, 1.0])

    def compute_loss():
        return network.loss.compute_row_losses(data.sample.y, network.predict(data.sample.table)).sum()

    for array, gradient in zip(arrays, gradients, strict=True):
        step = 1e-7 * rng.normal(size=array.shape)
        previous_loss = compute_loss()
        array += step
        assert compute_loss() - previous_loss == pytest.approx((gradient * step).sum(), rel=1e-3)


@pytest.mark.parametrize("shape", [(8, 20), (20, 8)])
def test_muon_update_has_similar_singular_values(shape):
    gradient = np.random.default_rng(0).normal(size=shape).astype(np.float32)
    gradient[:, :2] *= 10
    parameters = np.zeros(shape, np.float32)
    assert np.linalg.cond(gradient) > 5
    Muon(parameters, learning_rate=1, weight_decay=0).update_parameters(gradient.copy(), 1)
    assert np.linalg.cond(parameters) < 2
    assert (parameters * gradient).sum() < 0
