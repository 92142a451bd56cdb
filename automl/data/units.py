"""The units and currencies of formatted numbers, and the conversions between them."""

import math
import re

DURATION = "duration"  # the unit of timedeltas and clock times, whose values are seconds
MINUTES_SECONDS = "minutes:seconds"  # like `DURATION`, but 48:29 means 48 minutes and 29 seconds
DURATIONS = (DURATION, MINUTES_SECONDS)
CURRENCY_SYMBOLS = {"$": "USD", "US$": "USD", "€": "EUR", "£": "GBP", "₹": "INR", "Rs": "INR", "R$": "BRL", "zł": "PLN"}
CURRENCY = re.compile(
    r"[A-Z]{0,3}[$€£¥₹₩₽₺₪₫₦₱฿¢]|[Kk]r|Rs|Rp|RM|Fr|zł|Kč|Ft|AED|ARS|AUD|BRL|CAD|CHF|CLP|CNY|COP|CZK|DKK|EGP|EUR|GBP|HKD"
    r"|HUF|IDR|ILS|INR|JPY|KES|KRW|MXN|MYR|NGN|NOK|NZD|PHP|PKR|PLN|RMB|RON|RUB|SAR|SEK|SGD|THB|TRY|TWD|UAH|USD|VND|ZAR"
)
MULTIPLIERS = {
    "%": 0.01,
    "‰": 0.001,
    "k": 1e3,
    "K": 1e3,
    "M": 1e6,
    "mn": 1e6,
    "million": 1e6,
    "bn": 1e9,
    "billion": 1e9,
}
CURRENCY_MULTIPLIERS = MULTIPLIERS | {"m": 1e6, "B": 1e9}
SECONDS_BY_UNIT = {
    "ms": 1e-3,
    "s sec second": 1,
    "min minute": 60,
    "h hr hour": 3600,
    "d day": 86400,
    "w wk week": 604800,
}
SCALES_BY_DIMENSION: dict[str, dict[str, float]] = {
    "time": SECONDS_BY_UNIT | {DURATION: 1, MINUTES_SECONDS: 1, "mo month": 2629800, "y yr year": 31557600},
    "mass": {"mg": 1e-3, "g gram": 1, "kg kilogram": 1e3, "t tonne": 1e6, "oz": 28.349523125, "lb pound": 453.59237},
    "length": {
        "mm": 1e-3,
        "cm": 1e-2,
        "m meter metre": 1,
        "km": 1e3,
        "in inch": 0.0254,
        "ft": 0.3048,
        "mi mile": 1609.344,
    },
    "volume": {"ml cc": 1e-3, "cl": 1e-2, "l liter litre": 1},
    "data": {"kb": 1e3, "mb": 1e6, "gb": 1e9, "tb": 1e12},
}
SCALES = {
    unit: (dimension, scale)
    for dimension, scales in SCALES_BY_DIMENSION.items()
    for names, scale in scales.items()
    for unit in names.split()
}


def is_currency(unit: str) -> bool:
    """Return whether `unit` is a currency symbol or code."""
    return CURRENCY.fullmatch(unit) is not None


def is_time_unit(unit: str | None) -> bool:
    """Return whether `unit` measures a duration."""
    return unit in SCALES and SCALES[unit][0] == "time"


def normalize_unit(text: str) -> str:
    """Return the canonical form of a unit: the code for a currency, and otherwise the lowercase singular."""
    text = text.removesuffix(".")
    if is_currency(text):
        return CURRENCY_SYMBOLS.get(text, text)
    text = text.casefold()
    return text if text in SCALES or len(text) < 3 else text.removesuffix("s")


def get_conversion_factor(unit: str, target_unit: str | None) -> float:
    """Return the factor from `unit` to `target_unit`, or NaN if there is none.

    A number without a unit is in the target unit, and a column without a unit accepts any currency.
    """
    if not unit or unit == target_unit or (not target_unit and is_currency(unit)):
        return 1.0
    if unit not in SCALES or target_unit not in SCALES:
        return math.nan
    dimension, scale = SCALES[unit]
    target_dimension, target_scale = SCALES[target_unit]
    return scale / target_scale if dimension == target_dimension else math.nan
