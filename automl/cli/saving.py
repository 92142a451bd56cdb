"""Validating a command's output paths before it runs, and saving its model afterward."""

from pathlib import Path
from typing import TYPE_CHECKING

from typer import Exit

from anchors import RunStatus
from automl.cli.output import ExitStatus, print_fields, print_message
from automl.writing.guards import Paths, check_outputs, check_writable, choose_model_path, get_fallback_path

if TYPE_CHECKING:
    from automl.model.model import Model

EXIT_STATUSES = {RunStatus.NO_GAIN: ExitStatus.NO_GAIN, RunStatus.FALLBACK: ExitStatus.FALLBACK}
EXIT_REASONS = {
    RunStatus.NO_GAIN: "the model is no better than the baseline",
    RunStatus.FALLBACK: "no pipeline finished within the time budget, so the model is the linear fallback",
}


def validate_outputs(outputs: list[Path | None], inputs: Paths = ()) -> None:
    """Raise `AutoMLError` if an output is protected or cannot be written."""
    check_outputs(outputs, inputs)
    for path in filter(None, outputs):
        check_writable(path)


def save_model(model: Model, path: Path, report_path: Path | None = None) -> Path:
    """Save the model and its optional report, and return the model's path.

    A fallback never replaces an existing model: `.fallback` is then inserted before each path's suffix.
    """
    if choose_model_path(path, model.summary.status) != path:
        print_message("Kept", f"the existing model {path}")
        path = get_fallback_path(path)
        report_path = report_path and get_fallback_path(report_path)
    try:
        if report_path:
            model.report(report_path)  # computes the importance, which is saved with the model
    finally:
        model.save(path)
    return path


def exit_with_summary(model: Model, *saved_paths: Path) -> None:
    """Print the model's summary, and exit with a non-zero status unless its run finished normally."""
    print_fields([*model.description.format_lines(), ("Saved", ", ".join(map(str, saved_paths)))])
    run_status = model.summary.status
    if exit_status := EXIT_STATUSES.get(run_status):
        print_message(f"Exit status {exit_status} ({run_status})", EXIT_REASONS[run_status])
        raise Exit(exit_status)
