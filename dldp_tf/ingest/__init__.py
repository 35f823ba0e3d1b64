"""Any input to appearances with crops and embeddings."""
