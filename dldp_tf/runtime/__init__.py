"""Loads a model folder and embeds pictures, without TensorFlow."""
