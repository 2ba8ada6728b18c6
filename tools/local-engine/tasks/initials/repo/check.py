from names import initials

try:
    assert [initials("red green"), initials(" cyan  blue")] == ["RG", "CB"]
except (AssertionError, IndexError) as error:
    raise SystemExit(f"FAILED names.py: {error!r}") from None
print("PASSED")
