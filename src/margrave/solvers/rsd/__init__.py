"""Restricted simplicial decomposition (Yu, Bertsekas and Rousu 2008)."""
