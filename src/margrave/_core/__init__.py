"""What every layer shares: compilation, the oracle contract and small utilities."""
