"""Fuzz targets. Each module has `seeds()`, and `check(data)`, which may raise nothing but a TfwireError."""
