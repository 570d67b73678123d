"""The Grafana dashboards. `python -m dashboards` writes them to dashboards/json/."""
