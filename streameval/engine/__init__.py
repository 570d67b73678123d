"""One monitor wired together, and the loop that drives it."""
