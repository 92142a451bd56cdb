"""Compare each entry of a results file with a reference entry, on the tables that they have in common.

An entry is a contender at one time budget, written CONTENDER@BUDGET.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from run import KEY_COLUMNS

BOOTSTRAP_SAMPLE_COUNT = 5000


def read_results(paths: list[Path]) -> pd.DataFrame:
    """Return the last result of each fit, with an added `entry` column."""
    results = pd.concat(map(pd.read_csv, paths)).drop_duplicates(KEY_COLUMNS, keep="last")
    return results.assign(entry=results["contender"] + "@" + results["budget_s"].map("{:g}".format))


def compute_log_ratios(results: pd.DataFrame, reference: str, column: str = "loss") -> pd.DataFrame:
    """Return log(entry / reference) of `column` for each dataset and entry, after averaging over seeds."""
    log_means = np.log(results.pivot_table(index="dataset", columns="entry", values=column, sort=False))
    return log_means.sub(log_means[reference], axis=0)


def format_mean_ratio(log_ratios: np.ndarray) -> str:
    """Return the geometric mean of the ratios, with its 95% bootstrap interval."""
    samples = np.random.default_rng(0).choice(log_ratios, (BOOTSTRAP_SAMPLE_COUNT, len(log_ratios)))
    lower, upper = np.exp(np.quantile(samples.mean(axis=1), [0.025, 0.975]))
    return f"{np.exp(log_ratios.mean()):.3f} ({lower:.3f}-{upper:.3f})"


def compare_entries(results: pd.DataFrame, reference: str) -> pd.DataFrame:
    """Return a row for each entry. Prediction times and speedups are medians."""
    loss_log_ratios = compute_log_ratios(results, reference)
    batch_speedups = np.exp(-compute_log_ratios(results, reference, "predict_us_per_row").median())
    single_row_speedups = np.exp(-compute_log_ratios(results, reference, "one_row_ms").median())
    rows = {}
    for entry, fits in results.groupby("entry"):
        log_ratios = loss_log_ratios[entry].dropna().to_numpy()
        rows[entry] = {
            "loss ratio": format_mean_ratio(log_ratios),
            "wins": f"{np.count_nonzero(log_ratios < 0)} of {len(log_ratios)}",
            "median s": fits["fit_s"].median(),
            "longest s": fits["fit_s"].max(),
            "us per row": fits["predict_us_per_row"].median(),
            "one row ms": fits["one_row_ms"].median(),
            "speedup": f"{batch_speedups[entry]:.1f}, {single_row_speedups[entry]:.1f}",
            **({"curve area": round(fits["curve_area"].mean(), 3)} if "curve_area" in fits else {}),
            "min utilization": fits["busy"].min(),
            "failed": fits["loss"].isna().sum(),
        }
    return pd.DataFrame.from_dict(rows, orient="index")


def summarize_calibration(results: pd.DataFrame) -> pd.DataFrame:
    """Return each entry's mean validation loss bias and median coverage. Fits without a coverage are omitted."""
    fits = results.dropna(subset="covered")
    fits_by_entry = fits.assign(bias=np.log(fits["expected"] / fits["loss"])).groupby("entry")
    return pd.DataFrame(
        {
            "expected loss, log ratio to test": fits_by_entry["bias"].mean(),
            "covered": fits_by_entry["covered"].median(),
        }
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, nargs="+", help="CSV files that run.py wrote")
    parser.add_argument("--reference", default="autogluon@60", help="CONTENDER@BUDGET")
    parser.add_argument("--tables", action="store_true", help="also print the loss ratio on each table")
    options = parser.parse_args()

    results = read_results(options.results)
    print(compare_entries(results, options.reference).to_string())
    if "covered" in results and results["covered"].notna().any():
        print(summarize_calibration(results).round(3))
    if options.tables:
        print(np.exp(compute_log_ratios(results, options.reference)).round(3).to_string())


if __name__ == "__main__":
    main()
