"""The groups of an X5 file. Each refusal names the file and the key."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from warpcli.errors import InputError
from warpcli.geometry.grid import Grid, are_sizes, show_shape
from warpcli.geometry.matrices import Array
from warpcli.io.hdf5 import attribute, is_plain
from warpcli.transforms.files.matrices import pull_matrices

# Deflate packs no tighter, so a dataset that claims more than this is not all in the file.
_BEST_COMPRESSION = 1100
_LONGEST_SIDE = 2**31 - 1


def as_text(value: Any) -> str:
    return value.decode("utf-8", "replace") if isinstance(value, bytes) else str(value)


@dataclass(frozen=True)
class Group:
    """An HDF5 group whose members and attributes are checked as they are read."""

    path: Path
    node: Any
    """An open `h5py.Group`."""

    def where(self, key: str) -> str:
        return f"{self.node.name.rstrip('/')}/{key} in {self.path}"

    def refuse(self, key: str, problem: str) -> InputError:
        return InputError(f"{self.where(key)} {problem}.", "Expected X5 as nitransforms or fslpy writes it.")

    def member(self, key: str) -> Any:
        if key not in self.node:
            raise self.refuse(key, "is missing")
        return self.node[key]

    def group(self, key: str) -> "Group":
        member = self.member(key)
        if not hasattr(member, "keys"):
            raise self.refuse(key, "is not a group")
        return Group(self.path, member)

    def attribute(self, key: str) -> Any:
        value = attribute(self.node, key)
        if value is None:
            raise self.refuse(key, "is missing, or is neither text nor numbers")
        return value

    def text(self, key: str) -> str:
        dataset = self.member(key)
        if getattr(dataset, "shape", None) != () or not is_plain(dataset):
            raise self.refuse(key, "is not a text")
        return as_text(dataset[()])

    def choice(self, key: str, choices: Collection[str]) -> str:
        value = as_text(self.attribute(key))
        if value not in choices:
            raise InputError(
                f"{self.where(key)} is '{value[:40]}', but warpcli reads only {' or '.join(choices)} there.",
                hint="Save the transform as a matrix or as a dense field.",
            )
        return value

    def numbers(self, key: str) -> Array:
        dataset = self.member(key)
        if not hasattr(dataset, "shape") or dataset.dtype.kind not in "fiub" or not dataset.size:
            raise self.refuse(key, "holds no numbers")
        if dataset.nbytes > _BEST_COMPRESSION * dataset.id.get_storage_size():
            raise self.refuse(key, f"claims to be {show_shape(dataset.shape)}, but that much is not stored")
        return np.asarray(dataset)

    def matrices(self, key: str) -> list[Array]:
        matrices = pull_matrices(self.numbers(key), self.where(key))
        if np.abs(matrices).max() > np.finfo(np.float32).max:
            raise self.refuse(key, "holds a number too large for any image's header")
        return matrices

    def matrix(self, key: str) -> Array:
        matrix, *others = self.matrices(key)
        if others:
            raise self.refuse(key, "is not one 4x4 matrix")
        return matrix

    def grid(self, sizes: Array, mapping: str) -> Grid:
        if sizes.shape != (3,) or sizes.dtype.kind not in "iuf" or not are_sizes(sizes, _LONGEST_SIDE):
            raise self.refuse("Size", "is not the three sizes of a 3D grid")
        return Grid.in_world(sizes.tolist(), self.matrix(mapping))

    def field(self, key: str) -> Array:
        """Read an X,Y,Z,3 dataset as `[z, y, x, component]`."""
        vectors = self.numbers(key)
        if vectors.shape[3:] != (3,):
            raise self.refuse(key, f"is {show_shape(vectors.shape)}, not a field of X,Y,Z,3")
        return vectors.swapaxes(0, 2)
