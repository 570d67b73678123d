"""What every layer shares: times, errors, metrics, the config's schema, and the types in which the stages meet."""
