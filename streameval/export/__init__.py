"""Prometheus text, JSON, the table and HTTP."""
