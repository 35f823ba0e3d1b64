"""Joins boxes into tracks."""
