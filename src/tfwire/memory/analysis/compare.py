"""The old place of `compare_memory`."""

from tfwire.memory.compare import compare_memory as compare_memory
