"""Ranking scores."""
