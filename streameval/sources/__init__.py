"""Raw messages from Kafka or files, and each partition's progress."""
