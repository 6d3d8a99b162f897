"""The reader and the writer of each format of weights."""
