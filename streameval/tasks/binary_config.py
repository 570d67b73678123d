"""A binary monitor's keys, and the spellings of its two classes."""

import math

from streameval.core.config import Positive
from streameval.core.sections import Section
from streameval.core.values import names_meant_by
from streameval.tasks import scoring

USUAL_SPELLINGS = (("0", "0.0", "false", "no"), ("1", "1.0", "+1", "+1.0", "true", "yes"))
INITIALS = (("f", "n"), ("t", "y"))
"""They come with the usual spellings, but do not bring those along: a class F need not mean false."""
MISTAKES = ("false_positive", "false_negative")
_HIGHEST_PRICE = 1e30


class CostsConfig(Section, kw_only=True):
    """Each is a number or `amount`."""

    false_positive: str
    false_negative: str

    def __post_init__(self) -> None:
        if self.prices == [0, 0]:
            raise ValueError("`false_positive` and `false_negative` are both 0, so no threshold is better than another")

    @property
    def prices(self) -> list[float | None]:
        """For each of `MISTAKES`. None stands for the pair's amount."""
        return [_price(kind, getattr(self, kind)) for kind in MISTAKES]


def _price(kind: str, typed: str) -> float | None:
    if typed.strip().lower() == "amount":
        return None
    try:
        price = float(typed)
    except ValueError:
        price = math.nan
    if not 0 <= price <= _HIGHEST_PRICE:
        raise ValueError(f"`{kind}` is {typed!r}; write a number from 0 to {_HIGHEST_PRICE:g}, or the word `amount`")
    return price


class BinaryConfig(scoring.ThresholdConfig, kw_only=True):
    positive: list[str] = []
    negative: list[str] = []
    beta: list[scoring.Beta] = []
    top_n: list[Positive] = []
    costs: CostsConfig | None = None
    fairness: list[str] = []

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.negative and not self.positive:
            raise ValueError("`negative` needs `positive` beside it")
        if both := self._spelled(0) & self._spelled(1):
            raise ValueError(f"{min(both)!r} is both `positive` and `negative`")
        if self.costs and None in self.costs.prices and not self.maps("amount"):
            raise ValueError(
                f"`costs.{MISTAKES[self.costs.prices.index(None)]}` is `amount`, but no stream has one; "
                "map it, as in predictions: {fields: {amount: usd}}"
            )
        for field in self.fairness:
            if field not in self.slices:
                raise ValueError(f"`fairness` names `{field}`, which is not among `slices`; add it there")

    @property
    def sides(self) -> dict[str, int]:
        """What each known text means. Any other is negative with `positive` alone, and otherwise rejected."""
        spelled = [self._spelled(side) if self.positive else {*USUAL_SPELLINGS[side]} for side in (0, 1)]
        initials = {
            initial: side
            for family, own in zip(USUAL_SPELLINGS, INITIALS, strict=True)
            for side in (0, 1)
            for initial in (own if family[0] in spelled[side] else ())
        }
        return initials | dict.fromkeys(spelled[0], 0) | dict.fromkeys(spelled[1], 1)

    def _spelled(self, side: int) -> set[str]:
        return {one for text in (self.negative, self.positive)[side] for one in spellings_of(text)}


def spellings_of(configured: str) -> set[str]:
    """In lower case. Naming one of the usual spellings names them all."""
    named = {one.lower() for one in names_meant_by(configured.strip())}
    numbers = [one.removeprefix("+") for one in named if one.removeprefix("+").isdecimal()]
    named.update(sign + number for number in numbers for sign in ("", "+"))
    return named.union(*(family for family in USUAL_SPELLINGS if named & set(family)))
