"""The papers' baselines and VGFL, as `evaluate` runs them."""
