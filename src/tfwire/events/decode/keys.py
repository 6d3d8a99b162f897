"""The keys of the fields of Event, Summary and Summary.Value that are read or edited as columns."""

from tfwire.protos import Event, Summary
from tfwire.wire.scan import key_of

WALL_TIME, STEP, SUMMARY, FILE_VERSION = (
    key_of(Event, name) for name in ("wall_time", "step", "summary", "file_version")
)
GRAPH_KEYS = [key_of(Event, name) for name in ("graph_def", "meta_graph_def", "tagged_run_metadata")]
VALUE = key_of(Summary, "value")
TAG, NODE_NAME, METADATA, SIMPLE_VALUE, TENSOR = (
    key_of(Summary.Value, name) for name in ("tag", "node_name", "metadata", "simple_value", "tensor")
)
