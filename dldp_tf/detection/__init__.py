"""Finds people in a picture."""
