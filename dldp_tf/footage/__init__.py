"""Video, detection and tracking."""
