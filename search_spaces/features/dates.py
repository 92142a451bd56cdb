"""Calendar features of date columns."""

import numpy as np

from search_spaces import Problem, Stage, component
from search_spaces.core.state import stored_as
from search_spaces.parts import Step
from search_spaces.table import Table

MAX_DIFFERENCED_COLUMNS = 6
EPOCH_WEEKDAY = 3  # 1970-01-01 was a Thursday, and Monday is 0


@stored_as("date_parts")
class DateFeatures(Step):
    """Appends the month, day of the month, weekday and time of day, and the differences between date columns."""

    def transform(self, table: Table) -> Table:
        epoch_days = np.floor(np.nan_to_num(table.dates))
        days = epoch_days.astype(np.int64).astype("datetime64[D]")
        months = days.astype("datetime64[M]")
        month_of_year = months.astype(int) % 12
        day_of_month = (days - months).astype(int)
        weekday = (epoch_days + EPOCH_WEEKDAY) % 7
        time_of_day = table.dates - epoch_days
        is_missing = np.isnan(table.dates)
        fields = [np.where(is_missing, np.nan, field) for field in (month_of_year, day_of_month, weekday, time_of_day)]
        first_columns, second_columns = np.triu_indices(min(table.dates.shape[1], MAX_DIFFERENCED_COLUMNS), 1)
        differences = table.dates[:, second_columns] - table.dates[:, first_columns]
        return table.with_numbers(table.numbers, *fields, differences)


@component(Stage.FEATURES, suits=lambda problem: problem.dates, order=0)
def date_parts(problem: Problem) -> Step:
    return DateFeatures()
