"""Access log summaries."""
