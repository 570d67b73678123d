"""A key that makes no sense is refused with its name."""

import re

import pytest

from streameval.core.errors import ConfigError
from tests.judge.test_limits import monitor

COSTS = "costs: {{false_positive: {}, false_negative: {}}}".format
FAIR, TWO = "slices: [a]\nfairness: a\n", "quantiles: {0.1: low, 0.9: high}\n"


@pytest.mark.parametrize(
    ("task", "text", "message"),
    [
        ("binary", COSTS(5, "amount"), "`costs.false_negative` is `amount`, but no stream has one"),
        ("binary", COSTS(-1, 2), "costs: `false_positive` is '-1'; write a number"),
        ("binary", COSTS(1, "usd"), "costs: `false_negative` is 'usd'"),
        ("binary", COSTS(1, "nan"), "costs: `false_negative` is 'nan'"),
        ("binary", COSTS(0, 0), "costs: `false_positive` and `false_negative` are both 0"),
        ("binary", "costs: {false_positive: 1}", "costs: add the key `false_negative`"),
        ("binary", "fairness: [gender]", "`fairness` names `gender`, which is not among `slices`"),
        ("binary", "alerts: {ceilings: {mean_cost: 1}}", "it needs the key `costs`"),
        ("binary", "alerts: {floors: {demographic_parity_ratio: 0.8}}", "it needs the key `fairness`"),
        ("binary", FAIR + "alerts: {floors: {demographic_parity_ratio: {b: 0.8}}}", "has no figure for `b`"),
        ("multiclass", COSTS(1, 2), "costs: unknown key"),
        *(
            ("regression", f"quantiles: {{{level}: p}}", f"`quantiles`: {level} is not a level between 0 and 1")
            for level in (2, 0, 1, 90, "p90", "nan", "inf", "0.1234567")
        ),
        ("regression", "quantiles: {0.1: a, 0.10: b}", "`quantiles` names one level or one field twice"),
        ("regression", "quantiles: {0.1: a, 0.9: a}", "`quantiles` names one level or one field twice"),
        ("regression", "quantiles: {0.1: $a}", "`quantiles`: '$a' is not a field path"),
        ("regression", "quantiles: [0.1, 0.9]", "quantiles: Expected a mapping"),
        ("regression", TWO + "alerts: {floors: {quantile_coverage: 0.8}}", "`quantile_coverage` needs a quantile"),
        ("regression", TWO + "alerts: {ceilings: {pinball_loss: {0.5: 1}}}", "has no figure for `0.5`"),
        (
            "regression",
            TWO + "alerts: {floors: {quantile_coverage: {0.9: 0.9}}, ceilings: {quantile_coverage: {0.9: 0.8}}}",
            "has its floor of 0.9 above its ceiling of 0.8",
        ),
    ],
)
def test_it_is_refused(task, text, message):
    with pytest.raises(ConfigError, match=re.escape(message)):
        monitor(task, text)
