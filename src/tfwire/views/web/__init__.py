"""The page that `serve` and `report` show."""
