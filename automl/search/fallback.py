"""The model that a search returns when no pipeline finished within the time budget."""

from dataclasses import replace

from anchors import RunStatus
from automl.data.folds import Folds
from automl.ensemble.selection import MAX_SCORED_ROWS
from automl.execution.inline import InlineExecutor
from automl.search.budget import Budget
from automl.search.options import Options
from automl.search.origin import TrialOrigin
from automl.search.pipelines import fit_pipelines
from automl.search.recorder import RunRecorder
from automl.search.result import FitResult
from automl.search.training_data import TrainingData
from search_spaces import Genome, SearchSpace
from search_spaces.core.subsampling import compute_subsample_size

MAX_TRAINING_CELLS = 100_000
MIN_TRAINING_ROWS = 200
MEDIA_VALIDATION_ROWS = 100
SOFT_TIMEOUT_SECONDS = 0.1


def fit_fallback_model(data: TrainingData, options: Options, budget: Budget, recorder: RunRecorder) -> FitResult:
    """Fit one linear model on a subsample of one split, in this process, as the last trial of `recorder`'s run."""
    space = SearchSpace()
    extractor_genes = [
        step.default for step in space.select_applicable(data.problem).list_default_steps(space["linear"]) if step.reads
    ]
    genome = Genome((), tuple(extractor_genes), space["linear"].default, space["refit"].default)
    config = replace(options.config, max_soft_timeout=SOFT_TIMEOUT_SECONDS, precomputes_media_features=False)
    limits = replace(options.limits, predict_ms=None)
    result = fit_pipelines(
        {genome: 1.0},
        replace(data, folds=_create_small_hold_out(data)),
        replace(options, space=space, config=config, limits=limits, progress=False),
        Budget(None, None, budget.clock),
        InlineExecutor(worker_memory_bytes=0),  # zero memory prevents a promotion, and keeps a required refit small
        origin=TrialOrigin.FALLBACK,
        recorder=recorder,
    )
    return replace(
        result,
        summary=replace(result.summary, status=RunStatus.FALLBACK, seconds=budget.get_elapsed_seconds()),
        predictor=replace(result.predictor, thread_count=budget.worker_count),
    )


def _create_small_hold_out(data: TrainingData) -> Folds:
    problem = data.problem
    sample = data.sample
    if problem.media:
        train_count = MIN_TRAINING_ROWS
        validation_count = MEDIA_VALIDATION_ROWS
    else:
        width = len(problem.levels) + problem.numbers + 10
        train_count = max(MIN_TRAINING_ROWS, MAX_TRAINING_CELLS // width)
        validation_count = MAX_SCORED_ROWS
    train_indices, validation_indices = data.folds.splits[0]
    validation_count = compute_subsample_size(
        sample.y[validation_indices], sample.loss, validation_count, class_row_count=1
    )
    split = train_indices, sample.create_rng().permutation(validation_indices)[:validation_count]
    requires_refit = data.folds.requires_refit
    return Folds(
        (split,),
        "a small hold-out",
        allows_refit=requires_refit,
        requires_refit=requires_refit,
        subsample_size=train_count,
    )
