"""The subcommands of `automl label`."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

import automl
from automl.cli.options import (
    DataArgument,
    EncodingOption,
    KindsOption,
    MetricOption,
    ModelOutputOption,
    SeedOption,
    SheetOption,
    TaskOption,
    parse_kinds,
)
from automl.cli.output import print_fields
from automl.cli.saving import exit_with_summary, save_model, validate_outputs
from automl.writing.files import is_stream
from automl.writing.guards import check_distinct, check_writable
from automl.writing.tables import get_writer, join_columns, write_table

app = Typer(help="Active learning: label the most informative rows, and predict the rest.", no_args_is_help=True)
ProjectArgument = Annotated[Path, Argument(help="The labeling project's file.")]


@app.command("start")
def start_project(
    project: ProjectArgument,
    pool: DataArgument,
    target: Annotated[str | None, Option("--target", "-t", help="A column of existing labels.")] = None,
    classes: Annotated[list[str] | None, Option("--class", help="An expected class; repeatable.")] = None,
    metric: MetricOption = None,
    task: TaskOption = None,
    kinds: KindsOption = None,
    encoding: EncodingOption = None,
    sheet: SheetOption = None,
    strategy: Annotated[
        str, Option(help="The query strategy, such as auto, margin, entropy, committee or random.")
    ] = "auto",
    seed: SeedOption = 0,
) -> None:
    """Create a project for a file or directory. An existing project gets the new settings and keeps its labels."""
    check_distinct([project], [pool])
    check_writable(project)
    dataset = automl.Dataset(pool, target=target, kinds=parse_kinds(kinds), encoding=encoding, sheet=sheet)
    learner = automl.ActiveLearner(dataset, metric, task=task, strategy=strategy, project=project, seed=seed)
    if classes:
        learner.declare(classes)
    print_fields(learner.status().format_lines())


@app.command("next")
def export_next_rows(
    project: ProjectArgument,
    output: Annotated[Path, Option("--output", "-o", help="A new .csv, .tsv or .xlsx file to enter the labels in.")],
    row_count: Annotated[int, Option("--rows", "-n", help="The number of rows.")] = 20,
    audit: Annotated[bool, Option("--audit", help="Select random rows, which are held out as a test set.")] = False,
    pending: Annotated[
        bool, Option("--pending", help="Write the rows that were selected earlier and are still unlabeled.")
    ] = False,
) -> None:
    """Write the next rows to label to a spreadsheet."""
    from automl.active_learning.sheets import create_sheet

    validate_outputs([output])
    _validate_new_table_path(output)
    learner = automl.ActiveLearner.open(project)
    if pending:
        row_ids = learner.pending
    elif audit:
        row_ids = learner.audit(row_count)
    else:
        row_ids = learner.query(row_count)
    write_table([create_sheet(learner, row_ids)], output, write_bom=True)
    print_fields([("Saved", f"{output}: {len(row_ids):,} rows. Enter a label, or skip, in the column 'label'.")])


@app.command("import")
def import_answers(
    project: ProjectArgument,
    answers: Annotated[Path, Argument(help="A spreadsheet with the columns id and label.")],
    new_classes: Annotated[
        bool, Option("--new-classes", help="Accept new labels that look like misspellings of existing classes.")
    ] = False,
    encoding: EncodingOption = None,
    sheet: SheetOption = None,
) -> None:
    """Import the labels in a spreadsheet. It may be incomplete, and may be imported again later."""
    from automl.active_learning.sheets import import_sheet
    from automl.io.context import ReadOptions

    learner = automl.ActiveLearner.open(project)
    changed_count = import_sheet(learner, answers, new_classes, ReadOptions(encoding, sheet))
    print_fields([("Imported", f"{changed_count:,} new or changed answers; {len(learner.pending):,} rows are pending")])


@app.command("undo")
def undo_answers(project: ProjectArgument) -> None:
    """Undo the last import or answer."""
    row_ids = automl.ActiveLearner.open(project).undo()
    print_fields([("Undone", f"{len(row_ids):,} answers")])


@app.command("status")
def print_status(project: ProjectArgument) -> None:
    """Print the label counts and, if audit rows are labeled, the score and the learning curve."""
    print_fields(automl.ActiveLearner.open(project).status().format_lines())


@app.command("page")
def serve_page(
    project: ProjectArgument,
    port: Annotated[int, Option(min=0, max=65535, help="The port to listen on; 0 selects a free one.")] = 0,
) -> None:
    """Serve a page for labeling in a browser, until Ctrl-C."""
    from automl.active_learning.page import LabelingServer

    with LabelingServer(automl.ActiveLearner.open(project), port) as server, suppress(KeyboardInterrupt):
        print(server.url, flush=True)
        server.serve_forever()


@app.command("finish")
def finish_project(
    project: ProjectArgument,
    output: ModelOutputOption = Path("model.automl"),
    labels_path: Annotated[Path, Option("--labels", help="A new file for every row's label.")] = Path("labels.csv"),
    time_budget: Annotated[float, Option(help="The wall-clock limit of the search, in seconds.")] = 60,
) -> None:
    """Fit a model on all labels, and write it and every row's label."""
    learner = automl.ActiveLearner.open(project)
    validate_outputs([output, labels_path], [project, learner.pool_path])
    _validate_new_table_path(labels_path)
    model, labels = learner.finish(time_budget)
    model_path = save_model(model, output)
    labeled_rows = join_columns(labels.rename_axis("id").reset_index(), learner.rows(labels.index), " (pool)")
    write_table([labeled_rows], labels_path)
    exit_with_summary(model, model_path, labels_path)


def _validate_new_table_path(path: Path) -> None:
    get_writer(path)  # rejects an unsupported suffix before the project changes
    if path.is_file() and not is_stream(path):
        raise automl.AutoMLError(f"{path} exists and may contain labels. Choose a new path.")
