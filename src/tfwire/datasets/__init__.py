"""Data sets of tf.Example records."""
