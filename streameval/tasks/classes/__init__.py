"""The tasks with many classes."""
