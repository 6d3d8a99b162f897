"""Tables, media and messages written to files."""
