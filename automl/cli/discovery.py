"""The `automl discover` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import automl
from automl.cli.options import CoreCountOption, SeedOption, parse_store
from automl.cli.output import print_message
from automl.cli.saving import validate_outputs
from automl.writing.guards import open_output


def discover_program(
    tasks: Annotated[
        list[str], Argument(help="One file per task, or a task family: linear, affine, nonlinear, digits.")
    ],
    target: Annotated[str | None, Option("--target", "-t", help="The column to predict, in the files.")] = None,
    ops: Annotated[str, Option(help="linear, network, full, or a comma-separated list of instructions.")] = "linear",
    time_budget: Annotated[float, Option(help="Wall-clock seconds.")] = 60,
    output: Annotated[
        Path | None, Option("--output", "-o", help="The Python file to write. Default: standard output.")
    ] = None,
    n_jobs: CoreCountOption = -1,
    store: Annotated[str, Option(help="The anchor store's path, or none.")] = "default",
    seed: SeedOption = 0,
) -> None:
    """Evolve a learning algorithm from basic operations, and write it as NumPy code."""
    paths = list(map(Path, tasks))
    anchor_store = parse_store(store)
    validate_outputs([output], [*paths, anchor_store.path])
    is_family_name = len(tasks) == 1 and tasks[0].isalpha() and not paths[0].is_file()
    estimator = automl.discover(
        tasks[0] if is_family_name else paths,
        target=target,
        ops=ops.replace(",", " ").split(),
        time_budget=time_budget,
        n_jobs=n_jobs,
        store=anchor_store,
        seed=seed,
    )
    discovery = estimator.discovery
    print_message(
        "Found", f"cost {discovery.cost:.3g}, among {discovery.programs:,} programs in {discovery.seconds:.1f} s"
    )
    if output:
        with open_output(output) as file:
            file.write(str(estimator).encode())
    else:
        print(estimator, end="")
