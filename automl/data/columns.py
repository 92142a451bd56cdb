"""The description of one column: its kind, and the format and encoding that were inferred from the training rows."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property
from hashlib import blake2b
from typing import Any

from automl.data.categories import normalize_category, parse_boolean, simplify_spelling
from automl.data.media import check_missing_files, read_media
from automl.data.media_arrays import MediaFormat
from automl.data.precision import Knots
from automl.data.raw_table import RawTable
from search_spaces import Modality
from search_spaces.core.media import Media


class Kind(StrEnum):
    """The type of a column, as `Dataset.kinds` names it."""

    NUMBER = "number"
    CATEGORY = "category"
    DATE = "date"
    IGNORE = "ignore"
    TEXT = "text"
    IMAGE = "image"
    AUDIO = "audio"
    VIDEO = "video"
    SERIES = "series"


NUMERIC_KINDS = (Kind.NUMBER, Kind.DATE)  # the kinds that have a column in `Table.numbers`
MEDIA_KINDS = tuple(map(Kind, Modality))
MIN_READABLE_LEVEL_ROWS = 3  # a category with fewer training rows is saved only as a digest
DIGEST_LENGTH = 16  # in hexadecimal digits
DECLARED_FORMATS: dict[str, dict[str, Any]] = {  # the fields of `Column` that each declaration fixes
    "number:decimal-point": {"decimal_separator": "."},
    "number:decimal-comma": {"decimal_separator": ","},
    "date:year-first": {"year_first": True},
    "date:day-first": {"day_first": True},
    "date:month-first": {"day_first": False},
}


@dataclass(frozen=True)
class Column:
    """One column of a schema. Most fields apply to only some kinds."""

    name: str
    kind: Kind

    # Numbers and dates.
    missing_texts: tuple[str, ...] = ()  # texts that could not be parsed in training, and are missing values
    is_format_fixed: bool = False  # later rows may not contradict the decimal separator or the date order
    offset: float = 0.0  # subtracted from values that float32 would merge; an int is subtracted exactly
    knots: Knots = ()  # a piecewise linear shift that separates values that float32 would still merge
    decimal_separator: str | None = None
    unit: str | None = None  # "" if the numbers have none; None if it was not recorded
    day_first: bool | None = None
    year_first: bool = False  # applies to dates with a two-digit year
    max_year: int | None = None  # a two-digit year is within the century that ends with this year
    timezone: str = ""  # assumed for times without a zone; "" is UTC
    ticks_per_second: int = 0  # the resolution of a date column that contains Unix timestamps

    # Categories, and ordinal categories, whose kind is "number".
    # In descending order of frequency ("" is the missing value), or ascending order if ordinal.
    levels: tuple[str, ...] = ()
    rare_level_count: int = 0  # the number of trailing `levels` that have fewer than `MIN_READABLE_LEVEL_ROWS` rows
    # For each rare level, the digests of its text and of its normalized text, which are stored instead of the level.
    level_digests: tuple[str, ...] = ()
    digest_salt: str = ""
    is_closed: bool = False  # new categories were rare in the training rows

    # Media.
    media_format: MediaFormat = ()
    # Whether paths in a table file may be relative to the working directory, as they were in the training file.
    allows_working_directory: bool = True

    def read_media(self, raw_table: RawTable, name: str, checks_files: bool = True) -> Media:
        """Return the items of the media column `name` in `raw_table`."""
        media = read_media(
            raw_table,
            name,
            modality=Modality(self.kind),
            media_format=self.media_format,
            allows_working_directory=self.allows_working_directory,
        )
        if checks_files:
            check_missing_files(media, name)
        return media

    def get_declared_kind(self) -> str:
        """Return the `kinds` value that makes a refit read this column in the same way.

        An inferred date order is included, since new rows are often ambiguous. An inferred decimal separator is not.
        """
        if self.kind is Kind.DATE or self.is_format_fixed:
            for declaration, fields in DECLARED_FORMATS.items():
                if all(getattr(self, name) == value for name, value in fields.items()):
                    return declaration
        return self.kind

    def get_code(self, text: str) -> int:
        """Return the index of the level that matches `text`, or -1 if it is unknown."""
        code = self._find_code(text, self._exact_codes, self._exact_digest_codes)
        if code < 0:
            code = self._find_code(normalize_category(text), self._normalized_codes, self._normalized_digest_codes)
        if code >= 0 or not self.is_closed:
            return code
        boolean_code = self._equivalent_codes.get(parse_boolean(text), -1)
        return self._equivalent_codes.get(simplify_spelling(text), boolean_code)

    def hide_rare_levels(self, salt: str) -> Column:
        """Return a column that gives the same codes, but contains only digests of its rare levels."""
        if not self.rare_level_count:
            return self
        rare_levels = self.levels[-self.rare_level_count :]
        digests = tuple(
            _compute_digest(level, salt) + _compute_digest(normalize_category(level), salt) for level in rare_levels
        )
        return replace(self, levels=self._common_levels, rare_level_count=0, level_digests=digests, digest_salt=salt)

    def _find_code(self, text: str, codes_by_text: dict[str, int], codes_by_digest: dict[str, int]) -> int:
        if text in codes_by_text or not codes_by_digest:
            return codes_by_text.get(text, -1)
        return codes_by_digest.get(_compute_digest(text, self.digest_salt), -1)

    @property
    def _common_levels(self) -> tuple[str, ...]:
        return self.levels[: len(self.levels) - self.rare_level_count]

    @cached_property
    def _exact_codes(self) -> dict[str, int]:
        return {level: code for code, level in enumerate(self.levels)}

    @cached_property
    def _normalized_codes(self) -> dict[str, int]:
        return _index_keys([normalize_category(level) for level in self.levels])

    @cached_property
    def _exact_digest_codes(self) -> dict[str, int]:
        return _index_keys([digests[:DIGEST_LENGTH] for digests in self.level_digests], start=len(self.levels))

    @cached_property
    def _normalized_digest_codes(self) -> dict[str, int]:
        return _index_keys([digests[DIGEST_LENGTH:] for digests in self.level_digests], start=len(self.levels))

    @cached_property
    def _equivalent_codes(self) -> dict[str | bool | None, int]:
        """The code for each simplified spelling or boolean value that identifies exactly one common level."""
        entries: list[tuple[str | bool | None, int]] = [
            (simplify_spelling(level), code) for code, level in enumerate(self._common_levels)
        ]
        truth_values = [parse_boolean(level) for level in self._common_levels]
        if True in truth_values and False in truth_values:
            entries += [(value, code) for code, value in enumerate(truth_values) if value is not None]
        key_counts = Counter(key for key, _ in entries)
        return {key: code for key, code in entries if key_counts[key] == 1}


def _index_keys(keys: Sequence[str], start: int = 0) -> dict[str, int]:
    """Return the index of the first occurrence of each key, counting from `start`."""
    return {key: index for index, key in reversed(list(enumerate(keys, start)))}


def _compute_digest(text: str, salt: str) -> str:
    content = text.encode(errors="surrogatepass")
    return blake2b(content, digest_size=DIGEST_LENGTH // 2, key=salt.encode()).hexdigest()
