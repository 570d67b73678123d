"""Small binary streams for the daemon's tests."""


def pairs(ids):
    """Predictions and labels with a precision of one half."""
    return [{"id": n, "score": 0.9} for n in ids], [{"id": n, "label": n % 2} for n in ids]


def monitor_on(cluster, partitions=1, **keys):
    return {"predictions": cluster.topic(partitions), "labels": cluster.topic(partitions), "windows": ["1h"]} | keys


def send_pairs(cluster, monitor, ids, **options):
    for stream, records in zip(("predictions", "labels"), pairs(ids), strict=True):
        cluster.send(monitor[stream], records, **options)


def with_pairs(count):
    return lambda page: page("window_pairs") == count
