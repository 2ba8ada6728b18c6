"""Pure functions from calls to figures."""
