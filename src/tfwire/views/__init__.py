"""Plain data rendered for terminals, tables and pages."""
