"""Plans a run, plays its trials and assembles its report."""
