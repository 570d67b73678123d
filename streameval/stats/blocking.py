"""The mark that a model leaves on its own labels when it stops the events that it scores highest."""

import numpy as np

from streameval.stats.intervals import Share
from streameval.stats.ranking import Ranking

_FAR_RARER = 4
_FEWEST_POSITIVES = 10


def stops_dead(ranking: Ranking, flagged: float, largest_weight: float) -> bool:
    """Whether positives grow commoner with the score, and past some score are provably far rarer than just under it.

    That score is the threshold, over which lie `flagged` pairs; or the highest positive's, since a business may block
    at another score than it flags at.
    """
    seen, hits = ranking.true_positives + ranking.false_positives, ranking.true_positives

    def share(start: float, stop: float) -> Share:
        positives = ranking.hits_in_top(stop) - ranking.hits_in_top(start)
        return Share(min(positives / (stop - start), 1), (stop - start) / largest_weight)

    for cut in {flagged, seen[hits == 0].max(initial=0)} - {0}:
        above, positives = share(0, cut), _FEWEST_POSITIVES * largest_weight
        # The band under the cut widens until it proves the fall. It leaves half of the positives to show the rise.
        while positives <= (ranking.positives - ranking.hits_in_top(cut)) / 2:
            stop = seen[np.searchsorted(hits, ranking.hits_in_top(cut) + positives)]
            band = share(cut, stop)
            is_rising = stop < seen[-1] and band.interval()[0] > share(stop, seen[-1]).interval()[1]
            if is_rising and _FAR_RARER * above.value < band.value and above.proven()[1] < band.proven()[0]:
                return True
            positives *= 2
    return False
