"""Decodes video files and folders of frames."""
