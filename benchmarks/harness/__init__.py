"""What every benchmark shares: finding sections, measuring, and writing tables into pages."""
