"""Hand-designed features and metric learning."""
