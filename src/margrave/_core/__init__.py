"""What every layer shares: the contract, blocks of parts, weights, losses, oracles and threads."""
