"""TensorFlow's messages, enums and enum values, under their own names."""

from tfwire.protos.pool import members

globals().update(members(__name__))
