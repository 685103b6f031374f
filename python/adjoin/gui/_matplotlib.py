"""A matplotlib back end that never waits. `pyplot.pause`, the step of an animation, is a frame."""

import io
from typing import Any

from matplotlib.backend_bases import FigureManagerBase
from matplotlib.backends.backend_agg import FigureCanvasAgg

from .._files import write_whole
from ._frames import frames


class FigureManager(FigureManagerBase):
    def show(self) -> None:
        """There is no window."""

    @classmethod
    def pyplot_show(cls, *, block: Any = None) -> None:
        """There is no window."""


class FigureCanvas(FigureCanvasAgg):
    manager_class = FigureManager

    def start_event_loop(self, timeout: float = 0) -> None:
        frames.finish(self._save_frame)

    def _save_frame(self, path: str) -> None:
        encoded = io.BytesIO()
        self.figure.savefig(encoded, format="png")
        write_whole(path, [encoded.getvalue()])
