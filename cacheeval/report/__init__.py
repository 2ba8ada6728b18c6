"""Every form of report. `summary` and `details` say it once; the other modules only draw it."""
