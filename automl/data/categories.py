"""Normalization of category texts, so that different spellings of one category match."""

import re
from collections.abc import Iterable, Sequence
from unicodedata import combining, normalize

import numpy as np
import pandas as pd

from automl.io.cells import MISSING_MARKERS, format_cell

DIGITS_BY_BOOLEAN = {"true": "1", "false": "0"}
TRUE_WORDS = {"1", "true", "t", "yes", "y", "on", "positive", "pos", "ja", "oui", "si", "sí", "sim", "wahr", "vrai"}
FALSE_WORDS = {"0", "false", "f", "no", "n", "off", "negative", "neg", "nein", "nee", "non", "não", "falsch", "faux"}
BOOLEANS = dict.fromkeys(TRUE_WORDS, True) | dict.fromkeys(FALSE_WORDS, False)
FINAL_PERIOD = re.compile(r"(?<=[^\W\d]{2})\.$")
PADDED_INTEGER = re.compile(r"(?P<sign>-?)0*(?P<digits>\d+)(?:\.0*)?")


def factorize(values: pd.Series) -> tuple[np.ndarray, list[str]]:
    """Return a code for each row (-1 if it is missing), and the text of each code in order of first appearance."""
    try:
        codes, unique_values = pd.factorize(values.array)
    except TypeError, NotImplementedError:  # raised for cells that contain lists or dicts
        codes, unique_values = pd.factorize(values.map(str, na_action="ignore").array)
    return codes, [format_cell(value) for value in unique_values.tolist()]


def merge_spellings(texts: Sequence[str], counts: np.ndarray) -> list[str]:
    """Return the most frequent spelling of each text, ignoring case, spacing and a final period.

    Short codes keep their case. Among booleans, all spellings of one truth value are merged.
    """
    is_boolean = are_booleans(texts)
    keys: list[bool | str] = []
    for text in texts:
        truth_value = parse_boolean(text) if is_boolean else None
        keys.append(_fold_case(FINAL_PERIOD.sub("", text)) if truth_value is None else truth_value)
    spellings_by_key: dict[bool | str, str] = {}
    for index in np.argsort(-counts, kind="stable"):
        spellings_by_key.setdefault(keys[index], texts[index])
    return [spellings_by_key[key] for key in keys]


def normalize_category(text: str) -> str:
    """Return a form of `text` that is invariant to type conversions: 007 gives 7, TRUE gives 1, and NA gives ""."""
    text = " ".join(text.split())
    if match := PADDED_INTEGER.fullmatch(text):
        return match["sign"] + match["digits"]
    if text.casefold() in MISSING_MARKERS:
        return ""
    return DIGITS_BY_BOOLEAN.get(text.casefold(), _fold_case(text))


def parse_boolean(text: str) -> bool | None:
    """Return the boolean value of `text`, or None if it is not a boolean."""
    return BOOLEANS.get(normalize_category(text).casefold())


def are_booleans(texts: Iterable[str]) -> bool:
    """Return whether `texts` contain both true and false, and no other non-missing value."""
    truth_values = set()
    initials = set()
    for text in filter(normalize_category, texts):
        if (truth_value := parse_boolean(text)) is None:
            return False
        truth_values.add(truth_value)
        initials |= {text.casefold()} & set("tfyn")
    # In a column with T and F, N is a third value rather than false.
    return len(truth_values) == 2 and len(initials) != 3


def simplify_spelling(text: str) -> str:
    """Return `text` without case, accents, word separators and trailing decimal zeros."""
    decomposed_text = normalize("NFKD", normalize_category(FINAL_PERIOD.sub("", text)))
    letters = "".join(character for character in decomposed_text if not combining(character))
    words = re.sub(r"(?<=[^\W\d])[-_ ]+(?=\w)", "", letters.casefold())
    return re.sub(r"^(-?\d+\.\d+?)0+$", r"\1", words)


def _fold_case(text: str) -> str:
    """Return `text` in lowercase, unless it is a code of one or two characters."""
    folded_text = " ".join(normalize("NFKC", text).casefold().split())
    return folded_text if len(folded_text) > 2 or folded_text == "no" else text
