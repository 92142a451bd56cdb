"""The `automl` command: a thin layer over the Python API. Each subcommand imports its dependencies lazily."""

import gc
import io
import signal
import sys
import warnings

import typer

from anchors import StoreError
from automl.cli import anchors, batches, discovery, fitting, label, models
from automl.cli.output import ExitStatus, print_message
from automl.errors import AutoMLError

app = typer.Typer(
    help="Search for machine-learning pipelines by evolution, warm-starting from earlier searches.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # importing Rich would nearly double the time of --help
)
app.command("fit")(fitting.fit_model)
app.command("predict")(models.predict_rows)
app.command("evaluate")(models.evaluate_model)
app.command("check")(models.check_drift)
app.command("report")(models.write_report)
app.command("refit")(models.refit_model)
app.command("batch")(batches.run_batch)
app.command("discover")(discovery.discover_program)
app.add_typer(label.app, name="label")
app.add_typer(anchors.app, name="anchors")


def main() -> None:
    # Unlike the default handler, SystemExit runs cleanup code.
    signal.signal(signal.SIGTERM, lambda signal_number, _: sys.exit(128 + signal_number))
    warnings.showwarning = lambda message, *_, **__: print_message("Warning", message)
    if isinstance(sys.stdout, io.TextIOWrapper):  # it is None if the file descriptor is closed
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app()
    except (AutoMLError, StoreError, ImportError, OSError, UnicodeError) as error:
        print_message("Error", error)
        sys.exit(ExitStatus.ERROR)
    finally:
        if "triton" not in sys.modules:  # PyTorch imports triton, which would report frozen objects as leaks
            gc.freeze()  # skips the slow garbage collection of the libraries' objects at exit
