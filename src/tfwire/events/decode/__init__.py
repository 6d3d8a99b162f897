"""From the records of a chunk to columns of summary values."""
