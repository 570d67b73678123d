"""The pairing rules, and the records that wait."""
