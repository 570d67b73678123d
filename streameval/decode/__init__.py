"""From raw messages to columns, or to a rejection with its cause."""
