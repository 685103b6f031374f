"""Keeps frames as numbered PNG files, and has ffmpeg make videos of them."""

import contextlib
import os
import shutil
import subprocess
import warnings
from collections.abc import Iterable
from typing import Any

from .._errors import AdjoinWarning
from ..gui._pixels import as_image, with_three_channels
from .image import imresize, imwrite

_FRAME_NAME = "%06d.png"

# H.264 in the form that every player reads, which needs an even width and height.
_MP4 = (
    "-vf",
    "pad=ceil(iw/2)*2:ceil(ih/2)*2",
    "-pix_fmt",
    "yuv420p",
    "-crf",
    "20",
    "-preset",
    "veryfast",
)

# Choosing a palette takes minutes where the frames have millions of colours, so it sees fewer.
_FEWER = "lutrgb=" + ":".join(f"{channel}=round(val/5)*5" for channel in "rgb")
_GIF = ("-filter_complex", f"split[a][b];[a]{_FEWER},palettegen[p];[b][p]paletteuse")


class VideoManager:
    """Every frame has the first one's size, unless `width` and `height` give another.

    With `automatic_build`, the videos are made after 4 frames, 8, 16 and so on.
    """

    def __init__(
        self,
        output_dir: str | os.PathLike[str],
        video_filename: str | None = None,
        width: int | None = None,
        height: int | None = None,
        post_processor: Any = None,
        framerate: float = 24,
        automatic_build: bool = True,
    ) -> None:
        if (width is None) != (height is None):
            raise ValueError("width and height must be given together")
        if not framerate > 0:
            raise ValueError(f"framerate must be positive, not {framerate}")
        self.directory = os.fspath(output_dir)
        self.frame_directory = os.path.join(self.directory, "frames")
        self.video_filename, self.width, self.height = video_filename, width, height
        self.post_processor, self.framerate = post_processor, framerate
        self.automatic_build, self.next_video_checkpoint = automatic_build, 4
        self.frame_counter = 0
        self.frame_fns: list[str] = []
        os.makedirs(self.frame_directory, exist_ok=True)

    def get_frame_directory(self) -> str:
        return self.frame_directory

    def get_output_filename(self, suffix: str) -> str:
        stem = os.path.splitext(self.video_filename or "video")[0]
        return os.path.join(self.directory, stem + suffix)

    def write_frame(self, img: Any) -> None:
        image = as_image(img)
        if self.post_processor is not None:
            image = as_image(getattr(self.post_processor, "process", self.post_processor)(image))
        if self.width is None or self.height is None:
            self.width, self.height = image.shape[:2]
        if image.shape[:2] != (self.width, self.height):
            image = imresize(image, self.width, self.height)
        # ffmpeg drops frames when their format changes, so all are RGB.
        name = _FRAME_NAME % self.frame_counter
        imwrite(with_three_channels(image), os.path.join(self.frame_directory, name))
        self.frame_fns.append(name)
        self.frame_counter += 1
        if self.automatic_build and self.frame_counter == self.next_video_checkpoint:
            self.next_video_checkpoint *= 2
            try:
                self.make_video()
            except RuntimeError as error:  # The program has more frames to give.
                self.automatic_build = False
                warnings.warn(str(error), AdjoinWarning, stacklevel=2)

    def write_frames(self, images: Iterable[Any]) -> None:
        for image in images:
            self.write_frame(image)

    def clean_frames(self) -> None:
        """Deletes the frames that this manager wrote. The next is the first of a new video."""
        for name in self.frame_fns:
            with contextlib.suppress(FileNotFoundError):
                os.remove(os.path.join(self.frame_directory, name))
        self.frame_fns, self.frame_counter, self.next_video_checkpoint = [], 0, 4

    def make_video(self, mp4: bool = True, gif: bool = True) -> None:
        if not self.frame_counter:
            raise RuntimeError("cannot make a video before the first write_frame")
        if mp4:
            self._encode(".mp4", _MP4)
        if gif:
            self._encode(".gif", _GIF)

    def _encode(self, suffix: str, options: tuple[str, ...]) -> None:
        output = self.get_output_filename(suffix)
        kept = f"the frames are kept in {self.frame_directory}"
        if not shutil.which("ffmpeg"):
            raise RuntimeError(f"cannot make {output}: ffmpeg is not on the PATH; {kept}")
        # The count leaves out frames of an earlier, longer run. ffmpeg reads meanings into '%' and
        # ':', so it is given no path of the user's; and a failure leaves the last video whole.
        partial = os.path.join(self.frame_directory, "partial" + suffix)
        command = ["ffmpeg", "-nostdin", "-loglevel", "error", "-y"]
        command += ["-framerate", str(self.framerate), "-start_number", "0", "-i", _FRAME_NAME]
        command += ["-frames:v", str(self.frame_counter), *options, os.path.basename(partial)]
        try:
            # With SIGXFSZ still ignored, a limit on the size of files is an error that it names.
            result = subprocess.run(
                command,
                cwd=self.frame_directory,
                capture_output=True,
                errors="replace",
                restore_signals=False,
                check=False,
            )
            # It may exit with zero after it has failed to finish the file.
            if result.returncode or os.path.basename(partial) in result.stderr:
                raise RuntimeError(f"ffmpeg cannot make {output}; {kept}:\n{result.stderr.strip()}")
            shutil.move(partial, output)
        finally:
            with contextlib.suppress(FileNotFoundError):
                os.remove(partial)
