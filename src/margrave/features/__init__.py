"""From users' input to packed rows, and from rows and weights to part scores."""
