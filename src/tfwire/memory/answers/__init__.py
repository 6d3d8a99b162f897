"""The findings in sentences. Names are as the input has them, so a view must make the text safe."""
