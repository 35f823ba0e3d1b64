"""Index, search, re-ranking and the same-person threshold."""
