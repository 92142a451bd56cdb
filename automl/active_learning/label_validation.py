"""Validating a batch of labels before any of them is stored."""

import math
import re
from collections.abc import Iterable
from typing import Any

from automl.errors import DataError, format_values

MIN_TYPO_WORD_LENGTH = 4


def check_labels(labels: list[Any], known_labels: Iterable[Any], *, expects_numbers: bool, new_classes: bool) -> None:
    """Raise `DataError` if a label is invalid, or is misspelled and `new_classes` is false. None skips a row."""
    classes = {label for label in known_labels if isinstance(label, str)}
    for label in labels:
        if label is None:
            continue
        if not isinstance(label, str | int | float) or (isinstance(label, float) and math.isinf(label)):
            raise DataError(f"a label must be text or a finite number, not {label!r}. Nothing was changed.")
        if isinstance(label, str) and expects_numbers:
            raise DataError(f"the labels of this project are numbers, not {label!r}. Nothing was changed.")
        if isinstance(label, str) and label not in classes:
            if not new_classes and (similar_classes := sorted(name for name in classes if is_typo(label, name))):
                raise DataError(
                    f"{label!r} looks like a misspelling of {format_values(similar_classes, 3)}. Nothing was changed. "
                    f"If it is a new class, pass new_classes=True, or --new-classes."
                )
            classes.add(label)


def is_typo(label: str, class_name: str) -> bool:
    """Return whether the two labels differ only in case and spacing, or by one edit in a long word.

    'type A' is not a typo of 'type B', and neither are words that differ in a digit or a trailing sign.
    """
    label_words = _split_words(label)
    class_words = _split_words(class_name)
    if label_words == class_words:
        return len(label) > 2
    if len(label_words) != len(class_words):
        return False
    differing_pairs = [pair for pair in zip(label_words, class_words, strict=True) if pair[0] != pair[1]]
    if len(differing_pairs) > 1:
        return False
    shorter_word, longer_word = sorted(differing_pairs[0], key=len)
    if len(longer_word) < MIN_TYPO_WORD_LENGTH or any(
        re.search(r"\d|[+-]$", word) for word in (shorter_word, longer_word)
    ):
        return False
    return not _list_deletions(longer_word).isdisjoint({shorter_word, *_list_deletions(shorter_word)})


def _split_words(text: str) -> list[str]:
    return re.findall(r"[^\s_]+", text.casefold())


def _list_deletions(word: str) -> set[str]:
    """Return the strings that result from deleting one character of `word`."""
    return {word[:index] + word[index + 1 :] for index in range(len(word))}
