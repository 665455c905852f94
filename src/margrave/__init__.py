"""Max-margin structured prediction."""
