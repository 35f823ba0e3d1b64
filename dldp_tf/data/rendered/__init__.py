"""Drawn people, streets and video, for the demo, the notebooks and the tests."""

from dldp_tf.data.rendered.people import render_dataset

__all__ = ["render_dataset"]
