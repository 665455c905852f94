"""Files of sequences of tokens. `parsed_file` has the form that all formats are read into."""
