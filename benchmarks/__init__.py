"""Measurements of speed, memory and accuracy. Each module has `run(scale)`, where 1 is the full size."""
