"""Merging of infrequent categories."""

from dataclasses import replace
from typing import Annotated

import numpy as np

from search_spaces import Int, Problem, Stage, component
from search_spaces.core.state import stored_as
from search_spaces.features.categories import CategoryLookup, count_codes
from search_spaces.parts import Step
from search_spaces.table import Sample, Table


@stored_as("rare_category_merger", codes="new_codes")
class RareCategoryMerger(Step):
    """Maps unseen categories, and those with fewer than `min_count` rows, to code 0."""

    def __init__(self, min_count: int) -> None:
        self.min_count = min_count

    def learn(self, train: Sample) -> None:
        masks = [count_codes(codes) >= self.min_count for codes in train.table.categories.T]
        self.new_codes = CategoryLookup([np.where(is_frequent, np.cumsum(is_frequent), 0) for is_frequent in masks])

    def transform(self, table: Table) -> Table:
        return replace(table, categories=self.new_codes.get_values(table.categories).astype(np.int32))


@component(Stage.CLEANING, suits=lambda problem: problem.max_cardinality > 5)
def merge_rare(problem: Problem, min_count: Annotated[int, Int(2, 100, log=True)] = 10) -> Step:
    return RareCategoryMerger(min_count)
