"""Weights between Keras's layouts and PyTorch's.

links      reversible steps from some of a layer's Keras weights to some of its torch parameters
layouts    the one table of each Keras class's links and torch constructor, which is used both ways
grouping   which tensors make up each layer
classes    the class of each layer
plan       the links of a whole model; `padding` and `flatten` give the notes and warnings that go with them
"""
