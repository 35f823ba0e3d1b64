"""Embedding and indexing on a cluster."""
