"""Trains the bundled person detector: `dldp train_detector`."""
