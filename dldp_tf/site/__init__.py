"""What a site teaches without labels: camera alignment, matching and calibration."""
