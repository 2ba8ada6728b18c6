"""When the building is open, in minutes since midnight."""

OPENS = 8 * 60
CLOSES = 18 * 60
CHANGEOVER = 10
"""Minutes kept free after each booking, for airing the room."""
