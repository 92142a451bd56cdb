"""Benchmark `automl.discover` on one core: AutoML-Zero's demo, random search, warm starts and nonlinear tasks."""

import argparse
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.base import clone
from sklearn.linear_model import SGDRegressor
from sklearn.neural_network import MLPRegressor

import automl
from automl.discovery.families import family
from automl.discovery.scoring import SOLVED_COST, Scorer, compute_cost
from automl.discovery.tasks import load_tasks
from search_spaces.programs.compilation import compile_function
from search_spaces.programs.instructions import LINEAR_OPS
from search_spaces.programs.mutation import MutationSpace, resample_function
from search_spaces.programs.packing import pack_program
from search_spaces.programs.program import FUNCTION_COUNT, Program

TEST_SEED = 1000  # the seed of the test tasks
TRAIN_ROW_COUNT = 1000
TEST_ROW_COUNT = 100
BASELINE_LEARNING_RATES = (0.001, 0.003, 0.01, 0.02, 0.04)
RANDOM_BATCH_SIZE = 100_000  # the number of programs between checks of the deadline


def compute_test_error(estimator: object, family_name: str, *, task_count: int = 100, seed: int = TEST_SEED) -> float:
    """Return the test RMSE, averaged over the tasks."""
    errors = []
    for x, y in family(family_name, task_count, rows=TRAIN_ROW_COUNT + TEST_ROW_COUNT, seed=seed):
        fitted_estimator = clone(estimator).fit(x[:TRAIN_ROW_COUNT], y[:TRAIN_ROW_COUNT])
        residuals = fitted_estimator.predict(x[TRAIN_ROW_COUNT:]) - y[TRAIN_ROW_COUNT:]
        errors.append(np.sqrt(np.square(residuals).mean()))
    return float(np.mean(errors))


def run_discovery(label: str, family_name: str, *, seed: int, store: Path | None = None, **options: object) -> float:
    """Print the result of one discovery, and return its duration in seconds."""
    start_time = time.monotonic()
    estimator = automl.discover(family_name, n_jobs=1, seed=seed, store=store, **options)
    seconds = time.monotonic() - start_time
    discovery = estimator.discovery
    test_error = compute_test_error(estimator, family_name)
    print(
        f"{label}, seed {seed}: {seconds:.1f} s, {discovery.programs / seconds:,.0f} programs per second, "
        f"cost {discovery.cost:.2g}, test error {test_error:.2g}\n  {estimator.program}",
        flush=True,
    )
    return seconds


def benchmark_demo(seeds: range, time_budget: float) -> None:
    durations = [run_discovery("linear", "linear", seed=seed, time_budget=time_budget) for seed in seeds]
    print(f"median {np.median(durations):.1f} s")


@partial(compile_function, cache=False)
def evaluate_random_programs(scorer: Scorer, packed_program: np.ndarray, space: MutationSpace, count: int) -> float:
    """Return the lowest cost of `count` random programs, using `packed_program` as the buffer."""
    best_cost = 1.0
    for _ in range(count):
        for function_index in range(FUNCTION_COUNT):
            resample_function(packed_program, function_index, space)
        best_cost = min(best_cost, compute_cost(scorer, packed_program))
    return best_cost


def benchmark_random_search(seeds: range, time_budget: float) -> None:
    """Run a random search with the same interpreter, cache and pruning as evolution."""
    space = MutationSpace.from_op_names(LINEAR_OPS)
    for seed in seeds:
        scorer = Scorer.create(load_tasks(family("linear", seed=seed), target=None, seed=seed))
        evaluate_programs = partial(evaluate_random_programs, scorer, pack_program(Program()), space)
        best_cost = evaluate_programs(1)  # compiles the function before the clock starts
        program_count = 0
        start_time = time.monotonic()
        while best_cost > SOLVED_COST and time.monotonic() < start_time + time_budget:
            best_cost = min(best_cost, evaluate_programs(RANDOM_BATCH_SIZE))
            program_count += RANDOM_BATCH_SIZE
        seconds = time.monotonic() - start_time
        print(f"random search, seed {seed}: {seconds:.1f} s, {program_count:,} programs, cost {best_cost:.2g}")


def benchmark_warm_start(seeds: range, time_budget: float) -> None:
    for seed in seeds:
        with tempfile.TemporaryDirectory() as directory:
            store = Path(directory) / "anchors.db"
            automl.discover("linear", store=store, seed=seed, time_budget=time_budget)
            run_discovery("affine, warm start", "affine", seed=seed, store=store, time_budget=time_budget)
        run_discovery("affine, cold start", "affine", seed=seed, time_budget=time_budget)


def benchmark_nonlinear_tasks(seeds: range, time_budget: float) -> None:
    """Compare one discovery with one epoch of online SGD, whose learning rate is tuned on the discovery's tasks."""
    seed = seeds[0]
    run_discovery("nonlinear", "nonlinear", seed=seed, ops="network", time_budget=time_budget)
    one_epoch_options = {"max_iter": 1, "learning_rate": "constant", "random_state": 0}
    baselines = {
        "linear SGD": lambda rate: SGDRegressor(eta0=rate, penalty=None, tol=None, **one_epoch_options),
        "two-layer network": lambda rate: MLPRegressor(
            hidden_layer_sizes=(8,),
            solver="sgd",
            batch_size=1,
            momentum=0,
            learning_rate_init=rate,
            **one_epoch_options,
        ),
    }
    for label, create_estimator in baselines.items():
        tuning_errors = [
            compute_test_error(create_estimator(rate), "nonlinear", task_count=10, seed=seed)
            for rate in BASELINE_LEARNING_RATES
        ]
        best_rate = BASELINE_LEARNING_RATES[np.argmin(tuning_errors)]
        test_error = compute_test_error(create_estimator(best_rate), "nonlinear")
        print(f"{label} with learning rate {best_rate}: test error {test_error:.3g}")


EXPERIMENTS = {
    "demo": benchmark_demo,
    "random": benchmark_random_search,
    "seeding": benchmark_warm_start,
    "nonlinear": benchmark_nonlinear_tasks,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("experiment", choices=EXPERIMENTS)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=300, help="the time budget of each search")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    EXPERIMENTS[options.experiment](range(options.seeds), options.seconds)


if __name__ == "__main__":
    main()
