"""Open the pickles of the first release."""
