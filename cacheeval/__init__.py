"""Stops an agent release from silently getting dearer, slower or worse."""
