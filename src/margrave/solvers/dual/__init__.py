"""Solvers of the structured SVM's dual, which certify their gap."""
