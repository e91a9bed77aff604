"""report.html: one file, with nothing to fetch."""
