"""One module for each command, which it defines as `command`. Heavy imports wait until it runs."""
