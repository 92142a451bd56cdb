"""The built-in task families."""

from collections.abc import Callable
from functools import cache

import numpy as np

from automl.errors import AutoMLError, suggest_alternative

type Task = tuple[np.ndarray, np.ndarray]  # features and labels


def _generate_linear_task(rng: np.random.Generator, row_count: int) -> Task:
    x = rng.standard_normal((row_count, 4))
    return x, x @ rng.standard_normal(4)


def _generate_affine_task(rng: np.random.Generator, row_count: int) -> Task:
    x, y = _generate_linear_task(rng, row_count)
    return x, y + 2 * rng.standard_normal()


def _generate_nonlinear_task(rng: np.random.Generator, row_count: int) -> Task:
    """Return rows labeled by a random ReLU network with one hidden layer."""
    x = rng.standard_normal((row_count, 8))
    activations = np.maximum(x @ rng.standard_normal((8, 8)), 0)
    return x, activations @ rng.standard_normal(8) / 4


def _generate_digits_task(rng: np.random.Generator, row_count: int) -> Task:
    """Return a standardized random projection of the images of two random digits."""
    pixels, digits = _load_digits()
    digit_pair = rng.choice(10, 2, replace=False)
    row_indices = rng.permutation(np.flatnonzero(np.isin(digits, digit_pair)))[:row_count]
    x = pixels[row_indices] @ rng.standard_normal((pixels.shape[1], 16))
    return (x - x.mean(axis=0)) / x.std(axis=0), (digits[row_indices] == digit_pair[0]).astype(int)


@cache
def _load_digits() -> Task:
    from sklearn.datasets import load_digits

    pixels, digits = load_digits(return_X_y=True)
    return pixels, digits


# Each family's task generator and default row count.
FAMILIES: dict[str, tuple[Callable[[np.random.Generator, int], Task], int]] = {
    "linear": (_generate_linear_task, 200),
    "affine": (_generate_affine_task, 200),
    "nonlinear": (_generate_nonlinear_task, 2000),
    "digits": (_generate_digits_task, 360),
}


def family(name: str, count: int = 10, rows: int | None = None, seed: int = 0) -> list[Task]:
    """Generate random tasks of a built-in family.

    Args:
        name: `"linear"`, `"affine"`, `"nonlinear"` or `"digits"`.
        count: The number of tasks.
        rows: The number of rows per task. The default is 200 for `"linear"` and `"affine"`, 2,000 for
            `"nonlinear"`, and 360 for `"digits"`, which is about its maximum.
        seed: The random seed.

    Returns:
        One `(X, y)` pair of arrays per task.

    Raises:
        AutoMLError: If `name` is not a built-in family.
    """
    if name not in FAMILIES:
        raise AutoMLError(f"{name!r} is not the name of a task family. {suggest_alternative(name, FAMILIES)}")
    generate_task, default_row_count = FAMILIES[name]
    rng = np.random.default_rng(seed)
    return [generate_task(rng, rows or default_row_count) for _ in range(count)]
