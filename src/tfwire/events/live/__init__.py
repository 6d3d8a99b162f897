"""Logs that are still being written.

polling, changes        when to look, and what has changed
follow, plotted         new points as tables
index, store, extras    all that the logs hold now, kept up to date
snapshot                what the index held at one moment, and the ways to ask it
"""
