"""Horizontal vectors: a `complex`, north + i × east, or a `Vector` in the code that runs at every fix.

In compiled code each operator on a `complex` is a generic call that allocates its result. Reading `real` and
`imag` is neither, nor is any operation on a `Vector`.
"""

from math import sqrt
from typing import final

type Vector = tuple[float, float]
"""North and east."""


def to_complex(vector: Vector) -> complex:
    return complex(vector[0], vector[1])


def add_vectors(first: Vector, second: Vector) -> Vector:
    return first[0] + second[0], first[1] + second[1]


def subtract_vectors(first: Vector, second: Vector) -> Vector:
    return first[0] - second[0], first[1] - second[1]


def scale_vector(vector: Vector, factor: float) -> Vector:
    return vector[0] * factor, vector[1] * factor


def divide_vectors(vector: Vector, reference: Vector) -> Vector:
    """The complex quotient: the components along and across `reference`, as multiples of its length."""
    (north, east), (reference_north, reference_east) = vector, reference
    square = reference_north * reference_north + reference_east * reference_east
    along = (north * reference_north + east * reference_east) / square
    return along, (east * reference_north - north * reference_east) / square


def compute_magnitude(vector: Vector) -> float:
    return compute_norm(vector[0], vector[1])


def compute_difference(first: Vector, second: Vector) -> float:
    """|`first` − `second`|."""
    return compute_magnitude(subtract_vectors(first, second))


def compute_length(vector: complex) -> float:
    return compute_norm(vector.real, vector.imag)


def compute_separation(first: complex, second: complex) -> float:
    """|`first` − `second`|."""
    return compute_norm(first.real - second.real, first.imag - second.imag)


def compute_norm(north: float, east: float) -> float:
    return sqrt(north * north + east * east)


@final
class VectorSum:
    """A mutable sum of vectors, in which earlier terms can decay."""

    def __init__(self) -> None:
        self.real = self.imag = 0.0

    def add_term(self, term: Vector, decay: float = 1.0) -> None:
        self.real, self.imag = decay * self.real + term[0], decay * self.imag + term[1]

    def set_value(self, real: float, imag: float) -> None:
        self.real, self.imag = real, imag

    def compute_length(self) -> float:
        return compute_norm(self.real, self.imag)
