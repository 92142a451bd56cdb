"""Choosing the rows that a newly fitted model keeps in memory."""

import numpy as np

from automl.ensemble.score_estimation import ScoreEstimate
from automl.ensemble.validation_data import MAX_IMPORTANCE_ROWS, FoldData, ValidationData, subsample_rows
from automl.search.training_data import TrainingData
from automl.search.trial import Trial
from search_spaces.core.subsampling import MIN_SAMPLED_CLASS_ROWS, compute_subsample_size, count_class_rows

# These limits apply separately to the validation rows and the training rows.
MAX_ROWS = 10_000
MAX_CELLS = 4_000_000
MIN_ROWS = 200


def sample_validation_data(data: TrainingData, members: list[Trial], estimate: ScoreEstimate) -> ValidationData:
    """Return a subsample of the validation rows with their out-of-fold predictions, and of the training rows."""
    table = data.sample.table
    rng = data.sample.create_rng()
    memory_limited_rows = max(MAX_CELLS // (table.numbers.shape[1] + 1), MIN_ROWS)
    max_rows = min(memory_limited_rows, MAX_ROWS)
    validation_count = compute_subsample_size(data.scorer.y, data.metric.loss, max_rows, MIN_SAMPLED_CLASS_ROWS)
    _, first_occurrences = np.unique(data.folds.validation_indices, return_index=True)
    indices = rng.permutation(first_occurrences)[: min(validation_count, memory_limited_rows)]
    training_indices = rng.choice(data.problem.rows, min(data.problem.rows, max_rows), replace=False)
    return ValidationData(
        table=table[data.folds.validation_indices[indices]],
        scorer=data.scorer[indices],
        predictions=estimate.predictions[indices],
        selection_bias_fraction=estimate.selection_bias_fraction,
        blocks=data.blocks[indices],
        is_ordered_by_time=data.is_ordered_by_time,
        training_table=table[training_indices],
        folds=_sample_folds(data, members, max_rows),
    )


def _sample_folds(data: TrainingData, members: list[Trial], max_rows: int) -> tuple[FoldData, ...]:
    """Return enough folds for permutation importance, among those whose pipelines every member has kept."""
    rarest_class_rows = count_class_rows(data.scorer.y, data.metric.loss).min()
    needs_all_folds = rarest_class_rows < MIN_SAMPLED_CLASS_ROWS and len(data.scorer) > max_rows
    max_fold_rows = min(max_rows, MAX_IMPORTANCE_ROWS)
    folds: list[FoldData] = []
    for fold in sorted(set.intersection(*(set(member.fold_pipelines) for member in members))):
        if not needs_all_folds and sum(len(fold_data.table) for fold_data in folds) >= max_fold_rows / 2:
            break
        fold_slice = data.folds.get_slice(fold)
        indices, scorer = subsample_rows(data.scorer[fold_slice], max_fold_rows)
        pipelines = {member.number: member.fold_pipelines[fold] for member in members}
        folds.append(FoldData(data.sample.table[data.folds.validation_indices[fold_slice][indices]], scorer, pipelines))
    return tuple(folds)
