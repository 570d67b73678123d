"""From summaries to named numbers."""
