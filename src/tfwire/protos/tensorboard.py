"""The messages of TensorBoard's plugins, apart from hyperparameters."""

from tfwire.protos.pool import members

globals().update(members(__name__))
