"""New logs from old ones."""
