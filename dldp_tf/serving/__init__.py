"""The REST server and the search page."""
