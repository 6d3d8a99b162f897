"""Arguments and exit codes. Anything a Python caller would want lives further down."""
