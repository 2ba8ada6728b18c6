"""Exchanges and runs on disk."""
