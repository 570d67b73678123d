"""The commands, the daemon and the Python API."""
