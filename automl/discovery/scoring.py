"""Computing a program's cost: 0 for exact predictions on all tasks, about 0.5 for a constant, and at most 1."""

from typing import NamedTuple, Self

import numpy as np

from search_spaces.programs.compilation import compile_function
from search_spaces.programs.interpreter import Machine, fit_rows, get_function_end, load_program, predict_rows
from search_spaces.programs.packing import CONSTANT
from search_spaces.programs.program import FUNCTION_COUNT

PROBE_ROW_COUNT = 10  # the number of training rows, and of predicted rows, in functional equivalence checking
CACHE_SIZE = 1 << 18
SOLVED_COST = 1e-4  # a lower cost ends the search
MIN_COST = 1e-5  # below this cost, only the program's length matters
# The cost is raised to this power for each live instruction. Without this penalty, programs grow to fit noise.
PARSIMONY_EXPONENT = 0.985
PRUNING_MARGIN = 0.1  # an evaluation stops once its cumulative cost exceeds the best program's by this much
LOAD_INSTRUCTION_COUNT = 10  # the time to load a program, in instructions


class TaskSet(NamedTuple):
    """The concatenated rows of all tasks. Each task's first half is for training, and its second for validation."""

    x: np.ndarray  # padded on the right with zeros
    y: np.ndarray
    row_offsets: np.ndarray  # each task's first row, followed by the total row count
    column_counts: np.ndarray
    label_scales: np.ndarray  # the standard deviation of each task's validation labels
    is_classification: bool


class Scorer(NamedTuple):
    """The buffers and the cache with which `compute_cost` evaluates programs."""

    tasks: TaskSet
    # Random rows on the scale of the tasks. Real rows may be too sparse to distinguish programs.
    probe_task: TaskSet
    machine: Machine
    predictions: np.ndarray
    # A direct-mapped cache, keyed by hashes of live code and by hashes of the predictions on `probe_task`.
    cache_keys: np.ndarray
    cache_costs: np.ndarray
    best_cumulative_costs: np.ndarray  # the best program's costs, accumulated over the tasks
    cumulative_costs: np.ndarray  # the current program's costs, accumulated over the tasks
    executed_instructions: np.ndarray  # an estimated count, as one element so that compiled code can update it

    @classmethod
    def create(cls, tasks: TaskSet, best_cumulative_costs: np.ndarray | None = None) -> Self:
        """Return a scorer that updates `best_cumulative_costs` in place."""
        task_count = len(tasks.column_counts)
        return cls(
            tasks=tasks,
            probe_task=_generate_probe_task(tasks),
            machine=Machine.create(column_count=tasks.x.shape[1]),
            predictions=np.zeros(max(PROBE_ROW_COUNT, *np.diff(tasks.row_offsets))),
            cache_keys=np.zeros(CACHE_SIZE, int),
            cache_costs=np.zeros(CACHE_SIZE),
            best_cumulative_costs=np.full(task_count, np.inf)
            if best_cumulative_costs is None
            else best_cumulative_costs,
            cumulative_costs=np.zeros(task_count),
            executed_instructions=np.zeros(1, int),
        )


def _generate_probe_task(tasks: TaskSet) -> TaskSet:
    row_count = 2 * PROBE_ROW_COUNT
    column_count = tasks.x.shape[1]
    rng = np.random.default_rng(0)
    x = rng.normal(0, tasks.x.std(), (row_count, column_count))
    y = rng.normal(0, tasks.y.std(), row_count)
    return TaskSet(
        x=x,
        y=(y > 0).astype(float) if tasks.is_classification else y,
        row_offsets=np.array([0, row_count]),
        column_counts=np.array([column_count]),
        label_scales=np.ones(1),
        is_classification=tasks.is_classification,
    )


@compile_function
def compute_cost(scorer: Scorer, packed_program: np.ndarray) -> float:
    """Return the program's cost with its length penalty, from the cache if an equivalent program was evaluated."""
    load_program(scorer.machine, packed_program)
    scorer.executed_instructions[0] += LOAD_INSTRUCTION_COUNT
    code_key = _hash_live_code(scorer.machine)
    code_slot = code_key % CACHE_SIZE
    if scorer.cache_keys[code_slot] == code_key:
        return float(scorer.cache_costs[code_slot])
    behavior_key = _hash_probe_predictions(scorer)
    behavior_slot = behavior_key % CACHE_SIZE
    if scorer.cache_keys[behavior_slot] != behavior_key:
        scorer.cache_keys[behavior_slot] = behavior_key
        scorer.cache_costs[behavior_slot] = _evaluate_tasks(scorer)
    unpenalized_cost = min(max(scorer.cache_costs[behavior_slot], MIN_COST), 1)
    cost = unpenalized_cost ** (PARSIMONY_EXPONENT ** _count_live_instructions(scorer.machine))
    scorer.cache_keys[code_slot] = code_key
    scorer.cache_costs[code_slot] = cost
    return float(cost)


@compile_function
def _count_live_instructions(machine: Machine) -> int:
    count = 0
    for function_index in range(FUNCTION_COUNT):
        count += get_function_end(function_index) - machine.function_starts[function_index]
    return count


@compile_function
def _evaluate_tasks(scorer: Scorer) -> float:
    """Return the loaded program's mean cost over the tasks, or an extrapolation if the evaluation is pruned."""
    best_costs = scorer.best_cumulative_costs
    task_count = len(best_costs)
    total_cost = 0.0
    for task_index in range(task_count):
        total_cost += _evaluate_task(scorer, task_index)
        scorer.cumulative_costs[task_index] = total_cost
        if total_cost > best_costs[task_index] + PRUNING_MARGIN:
            mean_excess = (total_cost - best_costs[task_index]) / (task_index + 1)
            return float(best_costs[-1] / task_count + mean_excess)
    if total_cost < best_costs[-1]:
        for task_index in range(task_count):
            best_costs[task_index] = scorer.cumulative_costs[task_index]
    return total_cost / task_count


@compile_function
def _evaluate_task(scorer: Scorer, task_index: int) -> float:
    """Return `error / (1 + error)` for the normalized RMS error on one task, or 1 if that error is not finite."""
    tasks = scorer.tasks
    _fit_and_predict(scorer, tasks, task_index)
    end = tasks.row_offsets[task_index + 1]
    labels = tasks.y[(tasks.row_offsets[task_index] + end) // 2 : end]
    squared_error = 0.0
    for row_index in range(len(labels)):
        squared_error += (scorer.predictions[row_index] - labels[row_index]) ** 2
    error = np.sqrt(squared_error / len(labels)) / tasks.label_scales[task_index]
    return float(error / (1 + error)) if error < np.inf else 1.0


@compile_function
def _fit_and_predict(scorer: Scorer, tasks: TaskSet, task_index: int) -> None:
    """Train on the task's first half, and write the predictions for its second half to `scorer.predictions`."""
    start = tasks.row_offsets[task_index]
    end = tasks.row_offsets[task_index + 1]
    middle_index = (start + end) // 2
    column_count = tasks.column_counts[task_index]
    fit_rows(
        scorer.machine,
        tasks.x[start:middle_index],
        tasks.y[start:middle_index],
        column_count=column_count,
        is_classification=tasks.is_classification,
    )
    predict_rows(
        scorer.machine,
        tasks.x[middle_index:end],
        scorer.predictions,
        column_count=column_count,
        is_classification=tasks.is_classification,
    )
    instructions_per_row = 1 + scorer.machine.used_memory_size[0] // 8  # a rough estimate
    scorer.executed_instructions[0] += (end - start) * instructions_per_row


@compile_function
def _hash_live_code(machine: Machine) -> int:
    key = 1
    for function_index in range(FUNCTION_COUNT):
        key = _update_hash(key, -1)  # separates the functions
        for index in range(machine.function_starts[function_index], get_function_end(function_index)):
            for field in range(CONSTANT):
                key = _update_hash(key, int(machine.code[index, field]))
            key = _update_hash(key, np.float64(machine.constants[index]).view(np.int64))
    return key


@compile_function
def _hash_probe_predictions(scorer: Scorer) -> int:
    key = 2  # differs from the initial key of `_hash_live_code`, since both share the cache
    _fit_and_predict(scorer, scorer.probe_task, 0)
    for row_index in range(PROBE_ROW_COUNT):
        key = _update_hash(key, np.float32(scorer.predictions[row_index]).view(np.int32))
    return key


@compile_function
def _update_hash(key: int, value: int) -> int:
    # The arithmetic is unsigned, so that overflow wraps around.
    product = (np.uint64(key + 1) ^ np.uint64(value)) * np.uint64(0x5851F42D4C957F2D)
    return int(np.int64((product ^ (product >> np.uint64(29))) >> np.uint64(2)))
