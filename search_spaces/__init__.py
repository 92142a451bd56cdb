"""The search space: components, the genomes that combine them, and the pipelines that genomes describe."""

from search_spaces.component import Component, Needs, component
from search_spaces.domains import Choice, Float, Int
from search_spaces.genome import Gene, Genome, Stage
from search_spaces.problem import Modality, Problem, Task
from search_spaces.space import SearchSpace

__all__ = [
    "Choice",
    "Component",
    "Float",
    "Gene",
    "Genome",
    "Int",
    "Modality",
    "Needs",
    "Problem",
    "SearchSpace",
    "Stage",
    "Task",
    "component",
]
