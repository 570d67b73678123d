"""Bytes on disk, and the formats that they have."""
