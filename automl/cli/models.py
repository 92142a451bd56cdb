"""The commands that take a model file: `predict`, `evaluate`, `check`, `report` and `refit`."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

import automl
from automl.cli.options import CoreCountOption, DataArgument, EncodingOption, ModelOutputOption, SheetOption
from automl.cli.output import ExitStatus, print_fields, print_frame, print_message
from automl.cli.saving import exit_with_summary, save_model, validate_outputs
from automl.writing.tables import join_columns, write_table

if TYPE_CHECKING:
    from pandas import DataFrame

ModelArgument = Annotated[Path, Argument(metavar="model", help="A model file.")]
TrustedOption = Annotated[
    bool, Option("--trusted", help="Load custom components, which runs code from the model file.")
]


def predict_rows(
    model_path: ModelArgument,
    data: DataArgument,
    output: Annotated[
        Path | None,
        Option("--output", "-o", help="A .csv, .tsv, .parquet, .xlsx or .jsonl file. Default: CSV on stdout."),
    ] = None,
    proba: Annotated[bool, Option("--proba", help="Add each class's probability.")] = False,
    interval_coverage: Annotated[
        float | None, Option("--interval", help="Add a prediction interval with this coverage, such as 0.9.")
    ] = None,
    set_coverage: Annotated[
        float | None, Option("--set", help="Add a prediction set of classes with this coverage, such as 0.9.")
    ] = None,
    kept_columns: Annotated[
        list[str] | None, Option("--keep", help="Copy this column to the output; repeatable.")
    ] = None,
    encoding: EncodingOption = None,
    sheet: SheetOption = None,
    trusted: TrustedOption = False,
) -> None:
    """Predict each row of a file, in order. The exit status is 3 if a row gets no prediction."""
    from rich.console import Console
    from rich.progress import Progress

    from automl.data.chunks import iter_raw_tables

    validate_outputs([output], [model_path, data])
    model = automl.load(model_path, trusted=trusted)
    dataset = automl.Dataset(data, encoding=encoding, sheet=sheet)
    missing_count = 0

    def iter_output_chunks(progress: Progress) -> Iterator[DataFrame]:
        nonlocal missing_count
        task_id = progress.add_task("Predicting", total=1)
        for chunk_index, (chunk, completed_fraction) in enumerate(iter_raw_tables(dataset, model.description.schema)):
            requested_names = kept_columns or (["file"] if chunk.is_directory else [])
            column_names = [chunk.require_column(name, "the") for name in requested_names]
            copied_columns = chunk.copy_columns(list(dict.fromkeys(column_names)))
            predictions = model.predict_frame(chunk, proba, interval=interval_coverage, sets=set_coverage)
            missing_count += predictions.iloc[:, 0].isna().sum()
            yield join_columns(copied_columns, predictions, " predicted")
            if chunk_index == 0:  # later chunks are parsed with the formats of the first
                model.description = replace(model.description, schema=model.description.schema.fix_formats(chunk))
            progress.update(task_id, completed=completed_fraction)

    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not (output and console.is_terminal)) as progress:
        write_table(iter_output_chunks(progress), output)
    if missing_count:
        reason = f"{missing_count:,} rows have no prediction, as their media files could not be read"
        print_message(f"Exit status {ExitStatus.DATA_PROBLEM}", reason)
        raise Exit(ExitStatus.DATA_PROBLEM)


def evaluate_model(
    model_path: ModelArgument,
    data: DataArgument,
    metrics: Annotated[
        list[str] | None,
        Option("--metric", help="A metric to compute; repeatable. Default: the model's and the task's metrics."),
    ] = None,
    encoding: EncodingOption = None,
    sheet: SheetOption = None,
    trusted: TrustedOption = False,
) -> None:
    """Score the model on new labeled rows."""
    model = automl.load(model_path, trusted=trusted)
    scores = model.evaluate(automl.Dataset(data, encoding=encoding, sheet=sheet), *(metrics or ()))
    print_fields((name, f"{score:.5g}") for name, score in scores.items())


def check_drift(
    model_path: ModelArgument,
    data: DataArgument,
    encoding: EncodingOption = None,
    sheet: SheetOption = None,
    trusted: TrustedOption = False,
) -> None:
    """List the columns that have drifted from the training data. The exit status is 3 if there are any."""
    model = automl.load(model_path, trusted=trusted)
    drifted_columns = model.check(automl.Dataset(data, encoding=encoding, sheet=sheet))
    if len(drifted_columns):
        print_frame(drifted_columns)
        raise Exit(ExitStatus.DATA_PROBLEM)
    print("No column has drifted.")


def write_report(
    model_path: ModelArgument,
    output: Annotated[Path, Option("--output", "-o", help="The HTML file to write.")] = Path("report.html"),
    data: Annotated[Path | None, Option(help="Held-out labeled rows, for permutation importance.")] = None,
    encoding: EncodingOption = None,
    sheet: SheetOption = None,
    trusted: TrustedOption = False,
) -> None:
    """Write an HTML report on the model."""
    validate_outputs([output], [model_path, data])
    model = automl.load(model_path, trusted=trusted)
    model.report(output, automl.Dataset(data, encoding=encoding, sheet=sheet) if data else None)
    print_fields([("Saved", str(output))])


def refit_model(
    model_path: ModelArgument,
    data: DataArgument,
    output: ModelOutputOption,
    n_jobs: CoreCountOption = -1,
    encoding: EncodingOption = None,
    sheet: SheetOption = None,
) -> None:
    """Fit the model's pipelines on new data, without a search."""
    validate_outputs([output], [model_path, data])
    model = automl.load(model_path, header_only=True)
    refitted_model = model.refit(automl.Dataset(data, encoding=encoding, sheet=sheet), n_jobs=n_jobs)
    exit_with_summary(refitted_model, save_model(refitted_model, output))
