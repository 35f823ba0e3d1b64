"""Writes model folders: Keras weights, LiteRT and the SavedModel."""
