"""Inference under rules alone, on scores from an outside model."""
