"""Reads, writes, resizes and shows images, which are indexed [x, y] from the bottom left."""

import io
import os
import sys
from typing import Any

import numpy as np

from .._files import write_whole
from ..gui import GUI, _extra
from ..gui._pixels import Array, as_array, as_image, to_bytes, with_three_channels

_MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}


def cook_image_to_bytes(img: Any) -> Array:
    """An image as files hold it: rows from the top, of grey, RGB or RGBA bytes."""
    pixels = to_bytes(as_image(img))
    if pixels.shape[2] == 2:
        pixels = with_three_channels(pixels)
    return np.ascontiguousarray(pixels.swapaxes(0, 1)[::-1])


def _to_pillow(img: Any, user: str) -> Any:
    _extra.require("PIL.Image", "Pillow", user)
    from PIL import Image

    rows = cook_image_to_bytes(img)
    return Image.fromarray(rows[..., 0] if rows.shape[2] == 1 else rows)


def imwrite(img: Any, filename: str | os.PathLike[str]) -> None:
    """Saves a field or an array, in the format that the file's suffix names."""
    picture = _to_pillow(img, "writing an image")
    suffix = os.path.splitext(filename)[1].lower()
    # Some of Pillow's encoders take a short write to a real file for a whole one.
    encoded = io.BytesIO()
    encoded.name = os.fspath(filename)
    if suffix in (".jpg", ".jpeg"):
        (picture.convert("RGB") if picture.mode == "RGBA" else picture).save(encoded, quality=95)
    elif suffix == ".png":
        picture.save(encoded, compress_level=1)  # Frames are written while a program runs.
    else:
        picture.save(encoded)
    write_whole(filename, [encoded.getvalue()])


def imread(filename: str | os.PathLike[str], channels: int = 0) -> Array:
    """Bytes with the shape (width, height, channels). By default, the file's own channels."""
    if channels != 0 and channels not in _MODES:
        raise ValueError(f"channels must be 1 to 4, or 0 for those of the file, not {channels!r}")
    _extra.require("PIL.Image", "Pillow", "reading an image")
    from PIL import Image

    with Image.open(filename) as file:
        picture: Image.Image = file
        if file.mode.startswith("I;16"):  # Pillow would clip these, and not scale them.
            picture = Image.fromarray(to_bytes(np.asarray(file)))
        own = (1 if Image.getmodebase(picture.mode) == "L" else 3) + picture.has_transparency_data
        rows: Array = np.atleast_3d(np.asarray(picture.convert(_MODES[channels or own])))
    return rows[::-1].swapaxes(0, 1).copy()


def imresize(img: Any, w: int, h: int | None = None) -> Array:
    """Resizes to w by h, or to a square, by repeating and dropping pixels. Any type will do."""
    image, h = as_array(img), w if h is None else h
    if image.ndim < 2 or 0 in image.shape[:2] or w < 1 or h < 1:
        raise ValueError(f"cannot resize an image of shape {image.shape} to {w} by {h}")
    x, y = (np.arange(int(new)) * old // int(new) for old, new in zip(image.shape, (w, h)))
    resized: Array = image.take(y, axis=1).take(x, axis=0)
    return resized


def imshow(img: Any, title: str = "imshow") -> None:
    """Shows an image in the notebook, or else in a window until Escape or its closing."""
    ipython = sys.modules.get("IPython")
    if ipython and hasattr(ipython.get_ipython(), "kernel"):
        ipython.display.display(_to_pillow(img, "imshow"))
        return
    image = as_image(img)
    with GUI(title, image.shape[:2]) as gui:
        while gui.running and not gui.get_event(GUI.ESCAPE):
            gui.set_image(image)
            gui.show()
            if not gui._window:
                break
