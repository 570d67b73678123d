"""Finding the segments behind a drop: a sample of the ledger, a search among conditions, and a test of its finds."""
