"""The sequence tagger: its model, and what it can say beyond the best labels."""
