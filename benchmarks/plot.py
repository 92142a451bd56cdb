"""Plot test loss against fit time, for the entries of a results file that cover every table."""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from compare import compute_log_ratios, read_results

REFERENCE_ENTRY = "autogluon@60"
LEGEND_LABELS = {"anchor-automl": "anchor-automl", "autogluon": "AutoGluon", "flaml": "FLAML", "lightgbm": "LightGBM"}


def create_ratio_axes() -> plt.Axes:
    """Return the axes of a new figure, with a horizontal line at a ratio of 1."""
    _, axes = plt.subplots(figsize=(6.4, 3.8), dpi=130, layout="constrained")
    axes.axhline(1, color="0.8", linewidth=1)
    return axes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, help="a CSV file that run.py wrote")
    parser.add_argument("output_path", type=Path, help="the image file to write")
    options = parser.parse_args()

    results = read_results([options.results])
    log_ratios = compute_log_ratios(results, REFERENCE_ENTRY).dropna(axis=1)
    entries = results.groupby("entry").agg({"contender": "first", "fit_s": "median"})
    entries = entries.assign(loss_ratio=np.exp(log_ratios.mean())).dropna()
    axes = create_ratio_axes()
    for contender, label in LEGEND_LABELS.items():
        points = entries[entries["contender"] == contender].sort_values("fit_s")
        axes.plot(points["fit_s"], points["loss_ratio"], "o-", label=label)
    axes.set(xscale="log", xlabel="Median fit time on 2 cores (seconds)", ylabel="Test loss relative to AutoGluon")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.legend(frameon=False)
    axes.figure.savefig(options.output_path)


if __name__ == "__main__":
    main()
