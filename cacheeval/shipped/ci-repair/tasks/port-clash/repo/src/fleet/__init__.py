"""Service definitions and their start order."""
