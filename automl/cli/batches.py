"""The command `automl batch`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

import automl
from automl.cli.options import SchedulerOption, parse_store
from automl.cli.output import ExitStatus, print_fields, print_frame
from automl.cli.saving import EXIT_STATUSES

if TYPE_CHECKING:
    from pandas import Series


def run_batch(
    jobs: Annotated[Path, Argument(help="A TOML file of defaults and jobs.")],
    output_directory: Annotated[Path, Option("--out", "-o", help="The directory for models, logs and summary.csv.")],
    scheduler: SchedulerOption = None,
    store: Annotated[str | None, Option(help="The anchor store's file, or none. Default: the jobs file's.")] = None,
    shard: Annotated[
        str | None, Option(help="I/N runs every Nth job, starting at the Ith, as one task of a job array.")
    ] = None,
    collect: Annotated[
        bool, Option("--collect", help="After all shards have ended, merge their anchors and write the summary.")
    ] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Only validate the jobs and sum their core-hours.")] = False,
) -> None:
    """Run many fits that share one anchor store. A rerun skips completed searches that have not changed.

    The exit status is the first that applies: 1 if a job failed or is unfinished, 5 if a model is the linear fallback,
    and 4 if a model is no better than the baseline.
    """
    store_argument: dict[str, Any] = {} if store is None else {"store": parse_store(store)}
    summary = automl.batch(
        jobs,
        output_directory,
        client=scheduler,
        shard=shard,
        collect=collect,
        dry_run=dry_run,
        progress=True,
        **store_argument,
    )
    print_frame(summary)
    if dry_run:
        print_fields([("Core-hours", _format_total_hours(summary["core_hours"]))])
    if summary["state"].isin(["failed", "unfinished"]).any():
        raise Exit(ExitStatus.ERROR)
    exit_statuses = [EXIT_STATUSES[state] for state in summary["state"] if state in EXIT_STATUSES]
    if exit_statuses and not dry_run:
        raise Exit(max(exit_statuses))


def _format_total_hours(core_hours: Series) -> str:
    total = f"{core_hours.sum():.3g}"
    unknown_count = core_hours.isna().sum()
    return f"{total}, excluding {unknown_count} jobs with no time budget" if unknown_count else total
