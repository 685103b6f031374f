"""Writes points and meshes as PLY files, with the property names that Taichi uses."""

import itertools
import os
import warnings
from typing import Any

import numpy as np

from .._errors import AdjoinWarning
from .._files import Path, write_whole
from ..gui._pixels import Array, as_array

_TYPES = {
    "char": "i1", "uchar": "u1", "short": "<i2", "ushort": "<u2",
    "int": "<i4", "uint": "<u4", "float": "<f4", "double": "<f8",
}  # fmt: skip
_CORNERS = {"tri": 3, "quad": 4}

Channels = dict[str, tuple[str, Array]]


def _add(channels: Channels, count: int, key: str, data_type: str, data: Any) -> None:
    values = as_array(data)
    if key.split() != [key]:
        raise ValueError(f"a channel's name must be one word, not {key!r}")
    if data_type not in _TYPES:
        message = (
            f"channel {key!r} is left out: PLY has no type {data_type!r}, only {', '.join(_TYPES)}"
        )
        warnings.warn(message, AdjoinWarning, stacklevel=3)  # Taichi goes on too.
    elif values.size == count:
        channels[key] = data_type, values.ravel().astype(_TYPES[data_type])
    elif values.ndim > 1 and count and values.size % count == 0:
        for number, column in enumerate(values.reshape(count, -1).T, start=1):
            _add(channels, count, f"{key}_{number}", data_type, column)
    else:
        raise ValueError(
            f"channel {key!r} needs {count} values, not an array of shape {values.shape}"
        )


def _properties(channels: Channels) -> list[str]:
    return [f"property {data_type} {key}" for key, (data_type, _) in channels.items()]


def _columns(channels: Channels) -> list[Array]:
    return [values for _, values in channels.values()]


def _frame_path(number: int, path: Path) -> str:
    return f"{os.fspath(path).removesuffix('.ply')}_{number:06d}.ply"


class PLYWriter:
    """Gathers channels, each with a value for every vertex or every face, and then exports them.

    A channel replaces an earlier one of its name. Data with several values for each item makes the
    channels `key_1`, `key_2` and so on.
    """

    def __init__(
        self,
        num_vertices: int,
        num_faces: int = 0,
        face_type: str = "tri",
        comment: str = "created by PLYWriter",
    ) -> None:
        if num_vertices < 1 or num_faces < 0:
            raise ValueError(f"cannot write {num_vertices} vertices and {num_faces} faces")
        if face_type not in _CORNERS:
            raise ValueError(f"face_type must be 'tri' or 'quad', not {face_type!r}")
        self.num_vertices, self.num_faces = num_vertices, num_faces
        self.face_type, self.comment = face_type, comment
        self.face_indices: Array = np.full((num_faces, _CORNERS[face_type]), -1)
        self._vertices: Channels = {}
        self._faces: Channels = {}

    def add_vertex_channel(self, key: str, data_type: str, data: Any) -> None:
        _add(self._vertices, self.num_vertices, key, data_type, data)

    def _add_floats(self, **channels: Any) -> None:
        for key, data in channels.items():
            self.add_vertex_channel(key, "float", data)

    def add_vertex_pos(self, x: Any, y: Any, z: Any) -> None:
        self._add_floats(x=x, y=y, z=z)

    def add_vertex_normal(self, nx: Any, ny: Any, nz: Any) -> None:
        self._add_floats(nx=nx, ny=ny, nz=nz)

    def add_vertex_vel(self, vx: Any, vy: Any, vz: Any) -> None:
        self._add_floats(vx=vx, vy=vy, vz=vz)

    def add_vertex_color(self, r: Any, g: Any, b: Any) -> None:
        self._add_floats(red=r, green=g, blue=b)

    def add_vertex_alpha(self, alpha: Any) -> None:
        self._add_floats(Alpha=alpha)

    def add_vertex_rgba(self, r: Any, g: Any, b: Any, a: Any) -> None:
        self._add_floats(red=r, green=g, blue=b, Alpha=a)

    def add_vertex_id(self) -> None:
        self.add_vertex_channel("id", "int", np.arange(self.num_vertices))

    def add_vertex_piece(self, piece: Any) -> None:
        self.add_vertex_channel("piece", "int", piece)

    def add_faces(self, indices: Any) -> None:
        """The vertices of each face in turn."""
        array = as_array(indices)
        if array.size != self.face_indices.size:
            raise ValueError(
                f"{self.num_faces} {self.face_type} faces need {self.face_indices.size} indices, "
                f"not {array.size}"
            )
        self.face_indices = array.reshape(self.face_indices.shape).astype(np.int64)

    def add_face_channel(self, key: str, data_type: str, data: Any) -> None:
        _add(self._faces, self.num_faces, key, data_type, data)

    def add_face_id(self) -> None:
        self.add_face_channel("id", "int", np.arange(self.num_faces))

    def add_face_piece(self, piece: Any) -> None:
        self.add_face_channel("piece", "int", piece)

    def sanity_check(self) -> None:
        if not {"x", "y", "z"} <= self._vertices.keys():
            raise ValueError("the vertices have no positions: call add_vertex_pos")
        wrong = (self.face_indices < 0) | (self.face_indices >= self.num_vertices)
        if wrong.any():
            raise ValueError(
                f"face {np.nonzero(wrong)[0][0]} has the vertex {self.face_indices[wrong][0]}: "
                f"call add_faces with indices from 0 to {self.num_vertices - 1}"
            )

    def _header(self, _format: str) -> bytes:
        lines = ["ply", f"format {_format} 1.0"]
        lines += [f"comment {line}" for line in self.comment.splitlines()]
        lines += [f"element vertex {self.num_vertices}", *_properties(self._vertices)]
        if self.num_faces:
            lines += [f"element face {self.num_faces}", "property list uchar int vertex_indices"]
            lines += _properties(self._faces)
        return "\n".join([*lines, "end_header\n"]).encode()

    def print_header(self, path: Path, _format: str) -> None:
        """Starts the file afresh. The format is "ascii" or "binary_little_endian"."""
        write_whole(path, [self._header(_format)])

    def _tables(self) -> list[list[Array]]:
        """The columns of the vertices, then those of the faces."""
        self.sanity_check()
        counts = np.full(self.num_faces, _CORNERS[self.face_type], np.uint8)
        corners = self.face_indices.T.astype(_TYPES["int"])
        return [_columns(self._vertices), [counts, *corners, *_columns(self._faces)]]

    def export(self, path: Path) -> None:
        tables = [np.rec.fromarrays(columns).tobytes() for columns in self._tables()]
        write_whole(path, [self._header("binary_little_endian"), *tables])

    def export_ascii(self, path: Path) -> None:
        rows = (row for columns in self._tables() for row in zip(*columns))
        lines = (f"{' '.join(map(str, row))} \n".encode() for row in rows)
        write_whole(path, itertools.chain([self._header("ascii")], lines))

    def export_frame(self, series_num: int, path: Path) -> None:
        """Frame 7 of "mesh.ply" is "mesh_000007.ply"."""
        self.export(_frame_path(series_num, path))

    def export_frame_ascii(self, series_num: int, path: Path) -> None:
        self.export_ascii(_frame_path(series_num, path))
