"""A bike-share back office."""
