"""Dependency trees: the structure, and its algorithms for projective trees and for all."""
