"""A package, or one of this name that a library installs would hide it."""
