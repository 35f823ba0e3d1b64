"""Queries, ranking, verdicts, routes and reports."""
