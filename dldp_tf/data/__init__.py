"""Data sets, tables and pictures."""
