"""Panes, their eviction, and stream time."""
