"""Families of metrics that a task has beside its own. Each is one module with a subclass of `Measure`."""
