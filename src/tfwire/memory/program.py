"""What `record` noted of the user's program: each op that Python ran, and the line of each graph node."""

from bisect import bisect_right
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from tfwire.arrays import Array
from tfwire.memory.columnset import ColumnSet

# The program's lines that were on the Python stack, innermost first, such as ("net.py:12", "train.py:42").
type Stack = tuple[str, ...]
# A function that calls others can share a node's name with so many of them.
_MOST_NAMESAKES = 64


class Calls(ColumnSet):
    """The eager ops and function calls that Python made, in the order in which they returned."""

    position: Array
    # Indexes `Program.names`: an op's type, or a function's name.
    name: Array
    # Indexes `Program.stacks`.
    stack: Array
    # Calls share a site if the same code, in the program and in libraries, called the same op or function.
    site: Array
    # For a function, the first call that ran the same trace of it. For an eager op, -1.
    first_call: Array
    # Whether it is the first op since the program called into Keras or TensorFlow.
    is_entry: Array
    # Whether it takes the next element of a tf.data iterator.
    fetches_input: Array
    # Whether a GradientTape was recording.
    is_taped: Array
    makes_variable: Array
    has_failed: Array


class Node(NamedTuple):
    position: int
    graph: str
    stack: int


@dataclass
class Program:
    """Without lines of code in the input, there are no calls and no nodes."""

    calls: Calls = field(default_factory=Calls.empty)
    names: list[str] = field(default_factory=list)
    # Code 0 is the stack that is not known.
    stacks: list[Stack] = field(default_factory=lambda: [()])
    # The graph nodes of each name, in the order in which they were traced.
    nodes: dict[str, list[Node]] = field(default_factory=dict)

    def line(self, stack: int) -> str | None:
        return next(iter(self.stacks[stack]), None)

    def node_stack(self, op: str, call: int) -> int:
        """The stack that made the graph node `op`, which ran during `call`; 0 if there is no such node.

        Names repeat from graph to graph, so the called function's own node is preferred, and else the last one
        traced before it. Inlining puts the names of outer nodes in front, so those are dropped until one matches.
        """
        traced_by = self.calls.position[call] if call >= 0 else np.inf
        graph = self.names[self.calls.name[call]] if call >= 0 else None
        while op:
            nodes = self.nodes.get(op, [])
            count = bisect_right(nodes, traced_by, key=lambda node: node.position)
            if earlier := nodes[max(0, count - _MOST_NAMESAKES) : count][::-1]:
                return next((node for node in earlier if node.graph == graph), earlier[0]).stack
            op, graph = op.partition("/")[2], None
        return 0

    def failing_line(self, op: str | None, position: int) -> str | None:
        """The line of the op whose allocation failed at this position."""
        later = np.flatnonzero(self.calls.has_failed * (self.calls.position > position))
        call = int(later[0]) if len(later) else -1
        # An eager op's name is its type, which a node may happen to have too.
        is_node = op and (call < 0 or "/" in op or self._was_traced_under(op, call))
        stack = self.node_stack(op, call) if op and is_node else 0
        return self.line(stack or (self.calls.stack[call] if call >= 0 else 0))

    def _was_traced_under(self, op: str, call: int) -> bool:
        return self.line(self.calls.stack[call]) in self.stacks[self.node_stack(op, call)]
