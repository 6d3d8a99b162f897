"""Text and charts for the terminal."""
