"""Learning from unlabelled tracklets."""
