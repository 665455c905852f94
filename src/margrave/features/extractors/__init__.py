"""Features that add up. Each is a setting, which makes the encoder that a model keeps."""
