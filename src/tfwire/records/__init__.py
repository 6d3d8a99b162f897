"""Files of TFRecords as chunks of verified records, with their damage. Logs and data sets both stand on this."""
