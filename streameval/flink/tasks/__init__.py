"""Each task's part of the Flink job."""
