"""Reading Kafka, on either client library."""
