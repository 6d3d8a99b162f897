"""Links: reversible steps from some of a layer's Keras weights to some of its torch parameters."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from tfwire.checkpoints.numbers import row_major
from tfwire.checkpoints.tensors import Array, Shape


class Link(NamedTuple):
    weights: tuple[str, ...]
    parameters: dict[str, Shape]
    # Each takes the arrays of one side in order, and gives those of the other.
    to_torch: Callable[..., Sequence[Array]]
    to_keras: Callable[..., Sequence[Array]]
    # For a parameter that torch has and Keras lacks, the value that leaves the layer's output the same.
    constant: float | None = None


def copied(weight: str, parameter: str, shape: Shape, torch_shape: Shape | None = None) -> Link:
    """The same values in the same order."""
    new_shape = shape if torch_shape is None else torch_shape
    return Link((weight,), {parameter: new_shape}, lambda a: [a.reshape(new_shape)], lambda a: [a.reshape(shape)])


def kernel(weight: str, parameter: str, shape: Shape, seen_as: Shape | None = None) -> Link:
    """Keras ends a kernel with the axes (a, b), and torch starts it with (b, a). `seen_as` regroups the axes first."""
    *size, first, second = grouped = seen_as or shape
    return Link(
        (weight,),
        {parameter: (second, first, *size)},
        lambda array: [row_major(np.moveaxis(array.reshape(grouped), (-1, -2), (0, 1)))],
        lambda array: [row_major(np.moveaxis(array, (0, 1), (-1, -2))).reshape(shape)],
    )


def constant(parameter: str, shape: Shape, value: float) -> Link:
    return Link((), {parameter: shape}, lambda: [np.full(shape, value)], lambda _: [], value)


def stacked(parameter: str, links: Sequence[Link]) -> Link:
    """The parameters of several links, all of one shape, joined along their first axis."""
    ((rows, *rest),) = links[0].parameters.values()
    return Link(
        tuple(link.weights[0] for link in links),
        {parameter: (rows * len(links), *rest)},
        lambda *arrays: [np.concatenate([link.to_torch(a)[0] for link, a in zip(links, arrays, strict=True)])],
        lambda array: [link.to_keras(a)[0] for link, a in zip(links, np.split(array, len(links)), strict=True)],
    )


def summed_biases(weight: str, parameters: Sequence[str], size: int) -> Link:
    """Torch adds two biases where Keras has one."""
    shapes = dict.fromkeys(parameters, (size,))
    return Link((weight,), dict(shapes), lambda bias: [bias, np.zeros_like(bias)], lambda a, b: [a + b])


def paired_biases(weight: str, parameters: Sequence[str], size: int) -> Link:
    """Keras keeps both biases as the rows of one weight."""
    return Link((weight,), dict.fromkeys(parameters, (size,)), list, lambda *rows: [np.stack(rows)])


def with_gates_swapped(link: Link) -> Link:
    """Keras orders a GRU's gates as update, reset, new. Torch has the reset gate first."""

    def swap(array: Array) -> Array:
        update, reset, new = np.split(array, 3)
        return np.concatenate([reset, update, new])

    return link._replace(
        to_torch=lambda *arrays: [swap(array) for array in link.to_torch(*arrays)],
        to_keras=lambda *arrays: link.to_keras(*map(swap, arrays)),
    )
