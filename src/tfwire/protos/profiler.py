"""The messages of the profiler's .xplane.pb files."""

from tfwire.protos.pool import members

globals().update(members(__name__))
