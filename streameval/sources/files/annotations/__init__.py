"""Folders with one file of boxes for each image: YOLO's text files, and VOC's XML files."""
