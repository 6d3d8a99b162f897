"""Answers drawn from the tables of logs: overviews, hyperparameters, groups and comparisons."""
