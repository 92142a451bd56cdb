"""The subcommands of `automl anchors`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, BadParameter, Option, Typer

import automl
from anchors import Store
from automl.cli.options import DataArgument, MetricOption, TargetsOption, TaskOption
from automl.cli.output import print_frame
from automl.writing.tables import write_table

if TYPE_CHECKING:
    from pandas import DataFrame

app = Typer(help="Query and maintain the anchor store.", no_args_is_help=True)

DEFAULT_ROW_LIMIT = 20
RUN_HELP = "A run's id, or a prefix of it."
DATASET_HELP = "A dataset's name, or a prefix of its fingerprint."

RunArgument = Annotated[str, Argument(help=RUN_HELP)]
DatasetArgument = Annotated[str, Argument(help=DATASET_HELP)]
StoreOption = Annotated[str, Option(help="The anchor store's file.")]
LimitOption = Annotated[
    int | None,
    Option(min=1, help=f"The maximum number of rows. Default: {DEFAULT_ROW_LIMIT}, or all with --json or --csv."),
]
JsonOption = Annotated[bool, Option("--json", help="Print a JSON array of rows.")]
CsvOption = Annotated[bool, Option("--csv", help="Print CSV.")]


@app.command("runs")
def list_runs(
    store: StoreOption = "default", limit: LimitOption = None, as_json: JsonOption = False, as_csv: CsvOption = False
) -> None:
    """List the runs, latest first."""
    _print_first_rows(Store(store).runs(), limit, as_json=as_json, as_csv=as_csv)


@app.command("show")
def list_trials(
    run: RunArgument,
    store: StoreOption = "default",
    limit: LimitOption = None,
    as_json: JsonOption = False,
    as_csv: CsvOption = False,
) -> None:
    """List a run's trials, best first."""
    _print_first_rows(Store(store).trials(run), limit, as_json=as_json, as_csv=as_csv)


@app.command("lineage")
def list_ancestors(
    run: RunArgument,
    number: Annotated[int | None, Argument(help="A trial's number. Default: the best trial.")] = None,
    store: StoreOption = "default",
    as_json: JsonOption = False,
    as_csv: CsvOption = False,
) -> None:
    """List a trial and its ancestors, oldest first."""
    _print_rows(Store(store).lineage(run, number), as_json=as_json, as_csv=as_csv)


@app.command("best")
def list_best_pipelines(
    dataset: DatasetArgument,
    metric: Annotated[str | None, Option(help="Include only the runs on this metric. Default: all metrics.")] = None,
    store: StoreOption = "default",
    limit: LimitOption = None,
    as_json: JsonOption = False,
    as_csv: CsvOption = False,
) -> None:
    """List a dataset's best pipelines, by their mean rank within each run."""
    _print_first_rows(Store(store).best(dataset, metric), limit, as_json=as_json, as_csv=as_csv, group_by="metric")


@app.command("similar")
def list_similar_datasets(
    dataset: DatasetArgument,
    store: StoreOption = "default",
    limit: LimitOption = None,
    as_json: JsonOption = False,
    as_csv: CsvOption = False,
) -> None:
    """List the other datasets, nearest first."""
    _print_first_rows(Store(store).similar(dataset), limit, as_json=as_json, as_csv=as_csv)


@app.command("suggest")
def suggest_pipelines(
    data: DataArgument,
    target: TargetsOption = None,
    metric: MetricOption = None,
    task: TaskOption = None,
    store: StoreOption = "default",
    limit: LimitOption = None,
    as_json: JsonOption = False,
    as_csv: CsvOption = False,
) -> None:
    """List the initial pipelines of a fit of this file, without running a search."""
    pipelines = automl.suggest(data, metric, target=target, task=task, store=store)
    if not (as_json or as_csv):
        pipelines = pipelines.drop(columns="json")
    _print_first_rows(pipelines, limit, as_json=as_json, as_csv=as_csv)


@app.command("components")
def list_component_statistics(
    dataset: Annotated[str | None, Argument(help=f"{DATASET_HELP} Default: all datasets.")] = None,
    store: StoreOption = "default",
    as_json: JsonOption = False,
    as_csv: CsvOption = False,
) -> None:
    """List each component's trial count, ensemble weight and failure count."""
    _print_rows(Store(store).components(dataset), as_json=as_json, as_csv=as_csv)


@app.command("sql")
def run_query(
    query: Annotated[str, Argument(help="One SELECT statement.")],
    store: StoreOption = "default",
    as_json: JsonOption = False,
    as_csv: CsvOption = False,
) -> None:
    """Run a read-only SQL query."""
    rows = Store(store).query(query)
    if as_json and rows.columns.has_duplicates:
        raise BadParameter("--json requires unique column names; rename the duplicates with AS")
    _print_rows(rows, as_json=as_json, as_csv=as_csv)


@app.command("merge")
def merge_stores(
    others: Annotated[list[Path], Argument(help="The files of the stores to read.")], store: StoreOption = "default"
) -> None:
    """Add the runs of other stores to this one. Merging the same runs again adds nothing."""
    for path in others:
        print(f"{path}: {Store(store).merge(path):,} new trials")


@app.command("forget")
def delete_runs(
    run: Annotated[str | None, Option(help=RUN_HELP)] = None,
    dataset: Annotated[str | None, Option(help=DATASET_HELP)] = None,
    store: StoreOption = "default",
) -> None:
    """Delete a run, or all runs on a dataset."""
    print(f"Runs deleted: {Store(store).forget(run=run, dataset=dataset)}")


def _print_first_rows(
    frame: DataFrame, limit: int | None, *, as_json: bool, as_csv: bool, group_by: str | None = None
) -> None:
    """Print at most `limit` rows, or that many for each value of the column `group_by`."""
    if limit is None:
        limit = len(frame) if as_json or as_csv else DEFAULT_ROW_LIMIT
    first_rows = frame.groupby(group_by).head(limit) if group_by else frame.head(limit)
    _print_rows(first_rows, as_json=as_json, as_csv=as_csv)


def _print_rows(frame: DataFrame, *, as_json: bool, as_csv: bool) -> None:
    if as_json and as_csv:
        raise BadParameter("pass --json or --csv, not both")
    if as_json:
        print(frame.to_json(orient="records", double_precision=15))
    elif as_csv:
        write_table([frame], None)
    else:
        print_frame(frame)
