"""Pure numpy: histograms, counts, curves, intervals, drift and box matching."""
