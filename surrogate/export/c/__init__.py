"""The C back end: one C99 source and its header."""
