"""Data sets: TFRecord files of Example and SequenceExample messages, as Arrow tables and as batches for training."""
