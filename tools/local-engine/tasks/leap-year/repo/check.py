from years import is_leap

for year, expected in {1900: False, 2000: True, 2023: False, 2024: True}.items():
    if is_leap(year) != expected:
        raise SystemExit(f"FAILED years.py: is_leap({year}) should be {expected}")
print("PASSED")
