"""Scale-out: the Flink SQL job that joins and counts, and the engine that reads its counts."""
