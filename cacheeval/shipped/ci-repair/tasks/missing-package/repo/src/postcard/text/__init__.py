"""The plain-text form of a message."""
