"""Each kind of memory record, read into ledgers and dumps."""
