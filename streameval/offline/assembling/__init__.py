"""Putting records together before they are read: from a row for each box or item, or from a file for each image."""
