"""Rendering the HTML templates. They escape every value except the charts."""

import math
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

from automl.inspection.description import ModelMetadata
from search_spaces import Gene, SearchSpace, Stage

MAX_LISTED_COLUMNS = 25


def render_template(name: str, **values: Any) -> str:
    environment = Environment(loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined)
    environment.filters["number"] = lambda value: f"{value:,.0f}" if abs(value) >= 1e4 else f"{value:.4g}"
    return environment.get_template(name).render(values)


def render_report(description: ModelMetadata, importance: pd.DataFrame | None, importance_metric: str) -> str:
    from automl.inspection.report import charts  # importing Matplotlib is slow

    assert description.diagnostics
    names_by_kind: dict[str, list[str]] = {}
    for column in description.schema.columns:
        names_by_kind.setdefault(column.kind, []).append(column.name)
    return render_template(
        "report.html",
        summary=description.summary,
        importance_metric=importance_metric,
        target=description.target,
        lines=dict(description.format_lines()),
        interval=description.compute_score_interval() if math.isfinite(description.summary.margin) else None,
        kinds=names_by_kind,
        stages=list(Stage),
        members=_describe_members(description),
        progress=charts.render_progress_chart(description),
        diagnostics=charts.render_diagnostic_charts(description.diagnostics.curves, description.target.labels),
        importance=None if importance is None else importance[:MAX_LISTED_COLUMNS].fillna(0).to_dict("records"),
        omitted_column_count=0 if importance is None else max(len(importance) - MAX_LISTED_COLUMNS, 0),
        max_columns=MAX_LISTED_COLUMNS,
    )


def _describe_members(description: ModelMetadata) -> list[dict[str, Any]]:
    """Return the rows of the ensemble table, in descending order of weight."""
    components = SearchSpace().components

    def describe_gene(gene: Gene) -> tuple[str, list[tuple[str, Any]]]:
        """Return the gene's name and its non-default arguments."""
        defaults = components[gene.name].default.arguments if gene.name in components else ()
        return gene.name, [argument for argument in gene.arguments if argument not in defaults]

    weights = description.weights
    members = [trial for trial in description.trials if trial.number in weights]
    return [
        {
            "trial": trial,
            "weight": weights[trial.number],
            "lineage": description.format_lineage(trial),
            "stages": [list(map(describe_gene, trial.genome.get_genes(stage))) for stage in Stage],
        }
        for trial in sorted(members, key=lambda trial: -weights[trial.number])
    ]
