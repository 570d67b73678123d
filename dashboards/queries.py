"""PromQL. Replicas report the same figures, so they are merged with max and never summed."""

SLICE = "slice_by, slice"


def gauge(metric: str, *matchers: str, by: str = "") -> str:
    return _merged(f"streameval_{metric}{{{', '.join(matchers)}}}", by)


def rate(metric: str, *matchers: str, by: str = "") -> str:
    return _merged(f"rate(streameval_{metric}{{{', '.join(matchers)}}}[$__rate_interval])", by)


def of_model(metric: str, *matchers: str, by: str = "") -> str:
    return gauge(metric, 'monitor="$monitor"', 'model="$model"', 'window="$window"', *matchers, by=by)


def of_each_model(metric: str, *matchers: str, by: str = "model") -> str:
    return gauge(metric, 'monitor="$monitor"', 'window="$window"', *matchers, by=by)


def _merged(series: str, by: str) -> str:
    return f"max by ({by}) ({series})" if by else f"max({series})"
