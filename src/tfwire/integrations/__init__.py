"""Loggers for training frameworks, one module each. Each module imports its framework."""
