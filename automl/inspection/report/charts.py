"""The report's charts, as inline SVG."""

import io
from collections.abc import Callable
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from automl.errors import ignore_warnings
from automl.inspection.description import ModelMetadata

type Chart = tuple[str, str, str]  # the title, the caption and the SVG

BLUE = "#2563b0"
GRAY = "#9aa3ad"
STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "text.parse_math": False,  # a label with dollar signs is not a formula
    "text.usetex": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GRAY,
}
MAX_POINTS = 1500
MAX_LABEL_LENGTH = 18


def render_progress_chart(description: ModelMetadata) -> str:
    """Return the chart of each trial's score and the best score so far, against time."""
    summary = description.summary
    scored_trials = [trial for trial in description.trials if trial.score is not None]
    end_seconds, scores = np.array([(trial.end_seconds, trial.score) for trial in scored_trials]).T
    best_scores = (np.maximum if summary.greater_is_better else np.minimum).accumulate(scores)

    def draw_chart(axes: Axes) -> None:
        step = len(scores) // MAX_POINTS + 1
        axes.plot(end_seconds[::step], scores[::step], ".", color=GRAY, markersize=4)
        total_seconds = max(summary.seconds, end_seconds[-1])
        axes.step([*end_seconds, total_seconds], [*best_scores, best_scores[-1]], where="post", color=BLUE)
        # The worst tenth of the scores is left out, since outliers would flatten the rest.
        cutoff = np.quantile(scores, 0.1 if summary.greater_is_better else 0.9)
        lower = min(cutoff, *best_scores)
        upper = max(cutoff, *best_scores)
        if upper > lower:
            padding = 0.08 * (upper - lower)
            axes.set_ylim(lower - padding, upper + padding)
        axes.set(xlim=(0, None), xlabel="Seconds", ylabel=summary.metric)

    return _render_svg(draw_chart, size=(8.2, 2.5))


def render_diagnostic_charts(curves: dict[str, Any], labels: tuple[Any, ...]) -> list[Chart]:
    if "residuals" in curves:
        caption = "The median residual, with its 50% and 90% bands."
        return [
            ("Residuals", caption, _render_residual_bands(curves["residuals"])),
            ("Error distribution", "A histogram of the residuals.", _render_error_histogram(curves["errors"])),
        ]
    charts = []
    if "roc" in curves:
        caption = "The dashed line is a random classifier."
        roc_svg = _render_curve(curves["roc"], ("False positive rate", "True positive rate"), reference=[0, 1])
        precision = _render_curve(curves["precision"], ("Recall", "Precision"), reference=[curves["share"]] * 2)
        charts += [("ROC curve", caption, roc_svg), ("Precision and recall", caption, precision)]
    axis_labels = "Predicted probability", "Observed frequency"
    calibration = _render_curve(curves["calibration"], axis_labels, reference=[0, 1], style="o-")
    charts.append(("Calibration", "The dashed line is perfect calibration.", calibration))
    if confusion := curves.get("confusion"):
        classes = "the most frequent classes" if len(labels) > len(confusion["classes"]) else "each class"
        charts.append(
            ("Confusion matrix", f"The predictions for {classes}.", _render_confusion_matrix(confusion, labels))
        )
    return charts


def _render_curve(
    curve: list[list[float]], axis_labels: tuple[str, str], *, reference: list[float], style: str = "-"
) -> str:
    """Return a curve in the unit square, with a dashed line that has the `reference` values at 0 and 1."""

    def draw_chart(axes: Axes) -> None:
        axes.plot([0, 1], reference, "--", color=GRAY, linewidth=1)
        axes.plot(*curve, style, color=BLUE)
        axes.set(xlabel=axis_labels[0], ylabel=axis_labels[1], xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))

    return _render_svg(draw_chart)


def _render_confusion_matrix(confusion: dict[str, Any], labels: tuple[Any, ...]) -> str:
    counts = np.array(confusion["counts"])
    names = [_truncate_label(labels[index]) for index in confusion["classes"]]
    fractions = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    font_size = 9 if len(names) < 8 else 6
    positions = np.arange(len(names))

    def draw_chart(axes: Axes) -> None:
        axes.pcolormesh(positions, positions, fractions, cmap="Blues", vmin=0, vmax=1)
        if len(names) <= 12:
            for row, column in np.argwhere(counts):
                color = "white" if fractions[row, column] > 0.55 else "black"
                axes.text(
                    column, row, f"{counts[row, column]:,}", ha="center", va="center", color=color, size=font_size
                )
        axes.set_xticks(positions, names, rotation=90 if sum(map(len, names)) > 30 else 0, size=font_size)
        axes.set_yticks(positions, names, size=font_size)
        axes.set(xlabel="Predicted", ylabel="True", ylim=(len(names) - 0.5, -0.5))

    return _render_svg(draw_chart)


def _render_residual_bands(bands: list[list[float]]) -> str:
    predicted, percentile_5, percentile_25, median, percentile_75, percentile_95 = bands

    def draw_chart(axes: Axes) -> None:
        for lower, upper in ((percentile_5, percentile_95), (percentile_25, percentile_75)):
            axes.fill_between(predicted, lower, upper, color=BLUE, alpha=0.18, linewidth=0)
        axes.axhline(0, color=GRAY, linestyle="--", linewidth=1)
        axes.plot(predicted, median, ".-", color=BLUE)
        axes.set(xlabel="Predicted", ylabel="Residual (true minus predicted)")

    return _render_svg(draw_chart)


def _render_error_histogram(histogram: list[list[float]]) -> str:
    counts, edges = histogram

    def draw_chart(axes: Axes) -> None:
        axes.stairs(counts, edges, fill=True, color=BLUE)
        axes.set(xlabel="Residual (true minus predicted)", ylabel="Rows")

    return _render_svg(draw_chart)


def _render_svg(draw_chart: Callable[[Axes], None], size: tuple[float, float] = (4, 3)) -> str:
    buffer = io.StringIO()
    # The browser renders the text, so warnings about glyphs that Matplotlib's font lacks do not apply.
    with ignore_warnings(), matplotlib.rc_context(STYLE):
        figure = Figure(size, layout="constrained")
        draw_chart(figure.add_subplot())
        figure.savefig(buffer, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"]))
    document = buffer.getvalue()
    return document[document.index("<svg") :]


def _truncate_label(label: object) -> str:
    text = "".join(character if character.isprintable() else " " for character in str(label))
    return text if len(text) <= MAX_LABEL_LENGTH else text[: MAX_LABEL_LENGTH - 1] + "…"
