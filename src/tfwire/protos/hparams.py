"""The messages of TensorBoard's hyperparameter plugin."""

from tfwire.protos.pool import members

globals().update(members(__name__))
