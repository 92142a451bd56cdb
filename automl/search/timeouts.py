"""The timeouts of a fold. The learner stops itself at the soft one, and its worker is killed at the hard one."""

from automl.execution.protocol import HANG_TIMEOUT_SECONDS
from automl.search.budget import Budget
from automl.search.config import SearchConfig
from automl.search.cost_model import estimate_typical_fold_seconds
from search_spaces import Problem

TRAINING_FRACTION = 0.8  # the fraction of a fold's time for training; the rest is for predicting


def compute_soft_timeout(
    problem: Problem, budget: Budget, config: SearchConfig, *, fold_count: int, remaining_rounds: float
) -> float:
    """Return the seconds for one of a trial's `fold_count` folds, of which `remaining_rounds` must run in sequence."""
    fold_budget_seconds = config.max_trial_fraction * budget.total_seconds * budget.worker_count / fold_count
    required_seconds = 2 * estimate_typical_fold_seconds(problem)
    available_seconds = TRAINING_FRACTION * budget.get_remaining_seconds() / remaining_rounds
    return min(max(fold_budget_seconds, required_seconds), available_seconds, config.max_soft_timeout)


def compute_hard_timeout(problem: Problem, budget: Budget, soft_timeout: float) -> float:
    if budget.is_deterministic:
        return max(HANG_TIMEOUT_SECONDS, 100 * estimate_typical_fold_seconds(problem))
    return 2 * soft_timeout + 2
