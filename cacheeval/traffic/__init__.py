"""Production traffic: auditing its logs, and watching it pass."""
