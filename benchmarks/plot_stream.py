"""Plot test loss relative to fits without anchors, as a sequence of tables is fitted with one shared store."""

import argparse
from pathlib import Path

import numpy as np
from compare import compute_log_ratios, read_results
from plot import create_ratio_axes

WINDOW_TABLE_COUNT = 10


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, help="a CSV file in which all entries have the same sequence of tables")
    parser.add_argument("output_path", type=Path, help="the image file to write")
    parser.add_argument("--reference", default="anchor-automl-cold@6", help="the entry without anchors")
    options = parser.parse_args()

    log_ratios = compute_log_ratios(read_results([options.results]), options.reference).drop(columns=options.reference)
    log_ratios.index = np.arange(1, len(log_ratios) + 1)
    window_ends = np.ceil(log_ratios.index / WINDOW_TABLE_COUNT).astype(int) * WINDOW_TABLE_COUNT
    print(np.exp(log_ratios.groupby(window_ends).mean()).round(3))

    axes = create_ratio_axes()
    for entry, ratios in np.exp(log_ratios.rolling(WINDOW_TABLE_COUNT).mean()).items():
        contender = entry.split("@")[0]
        axes.plot(ratios, label=contender.replace("_", " "))
    axes.set(xlabel="Tables fitted", ylabel=f"Test loss relative to no anchors, last {WINDOW_TABLE_COUNT} tables")
    axes.legend(frameon=False)
    axes.figure.savefig(options.output_path)


if __name__ == "__main__":
    main()
