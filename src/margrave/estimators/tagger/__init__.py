"""The sequence tagger: the fitted model, what it can say beyond the best labels, and training."""
