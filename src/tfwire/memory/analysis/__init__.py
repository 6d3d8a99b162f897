"""Peaks, holders, leaks and failures, worked out from ledgers."""
