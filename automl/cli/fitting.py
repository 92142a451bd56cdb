"""The command `automl fit`."""

from pathlib import Path
from typing import Annotated

from typer import Option

import automl
from automl.cli.options import (
    CoreCountOption,
    DataArgument,
    EncodingOption,
    KindsOption,
    MetricOption,
    ModelOutputOption,
    SchedulerOption,
    SeedOption,
    SheetOption,
    TargetsOption,
    TaskOption,
    parse_kinds,
    parse_store,
)
from automl.cli.saving import exit_with_summary, save_model, validate_outputs

DEFAULT_TIME_BUDGET = 60


def fit_model(
    data: DataArgument,
    target: TargetsOption = None,
    metric: MetricOption = None,
    time_budget: Annotated[
        float | None, Option(help="The wall-clock limit in seconds. Default: 60, or no limit with --max-trials.")
    ] = None,
    output: ModelOutputOption = Path("model.automl"),
    report: Annotated[Path | None, Option(help="Also write a report to this HTML file.")] = None,
    task: TaskOption = None,
    positive: Annotated[str | None, Option(help="The positive class.")] = None,
    groups: Annotated[str | None, Option(help="Keep rows with the same value of this column in one fold.")] = None,
    time: Annotated[str | None, Option(help="Order the rows by this column, and validate on later ones.")] = None,
    weights: Annotated[str | None, Option(help="The column of row weights.")] = None,
    kinds: KindsOption = None,
    encoding: EncodingOption = None,
    sheet: SheetOption = None,
    cv: Annotated[str | None, Option(help="A fold count, or a validation file.")] = None,
    name: Annotated[str | None, Option(help="The dataset's name in the anchor store.")] = None,
    max_trials: Annotated[int | None, Option(help="The maximum number of pipelines to evaluate.")] = None,
    n_jobs: CoreCountOption = -1,
    scheduler: SchedulerOption = None,
    memory: Annotated[str | None, Option(help="The memory limit for all workers together, such as 8GB.")] = None,
    predict_ms: Annotated[float | None, Option(help="The maximum latency for one row, in milliseconds.")] = None,
    allow_training_rows: Annotated[
        bool, Option("--allow-training-rows", help="Allow the model file to contain training rows.")
    ] = False,
    store: Annotated[str, Option(help="The anchor store's file, or none.")] = "default",
    shipped: Annotated[bool, Option(help="Also warm-start from the bundled anchors.")] = True,
    seed: SeedOption = 0,
) -> None:
    """Search for the best ensemble of pipelines, and save it."""
    parsed_cv = _parse_cv(cv)
    validation_path = parsed_cv if isinstance(parsed_cv, Path) else None
    anchor_store = parse_store(store, shipped)
    validate_outputs([output, report], [data, validation_path, anchor_store.path])
    if time_budget is None and max_trials is None:
        time_budget = DEFAULT_TIME_BUDGET
    dataset = automl.Dataset(
        data,
        target=target,
        groups=groups,
        time=time,
        weights=weights,
        positive=positive,
        kinds=parse_kinds(kinds),
        name=name,
        encoding=encoding,
        sheet=sheet,
    )
    model = automl.fit(
        dataset,
        metric,
        task=task,
        time_budget=time_budget,
        max_trials=max_trials,
        n_jobs=n_jobs,
        client=scheduler,
        store=anchor_store,
        cv=parsed_cv,
        limits=automl.Limits(memory, predict_ms, allow_training_rows),
        seed=seed,
    )
    exit_with_summary(model, save_model(model, output, report))


def _parse_cv(option: str | None) -> int | Path | None:
    if option is None:
        return None
    return int(option) if option.isdecimal() else Path(option)
