"""Checkpoints of TensorFlow and Keras, and the formats that their weights move to. Imports point down this list.

ops/                   convert, average, diff, summary and verify
porting/, save         layouts for PyTorch; writing in the format that a path asks for
checkpoint             the mapping that `open_checkpoint` returns
locate, search         from a path to the files of one checkpoint; every checkpoint in a folder
keras_names, saved_model, roles, object_graph, layers    what each tensor is called, and what it is for
formats/               the reader and the writer of each format
numbers, tensors       arithmetic on tensors, and their descriptions
"""
