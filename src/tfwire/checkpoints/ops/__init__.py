"""What the commands do with checkpoints, one module each."""
