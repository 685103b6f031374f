"""A write that finds no room names the file and the cause, and leaves the older file whole.

A limit on the size of files stands in for a full disk.
"""

import contextlib
import errno
import os
import resource
import stat
import sys

import numpy as np
import pytest

import adjoin as aj
from harness import ROOT, execute

NOISE = np.random.default_rng(0).integers(0, 256, (32, 32, 3), np.uint8)


@contextlib.contextmanager
def room_for(size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def mesh():
    writer = aj.tools.PLYWriter(32)
    writer.add_vertex_pos(*NOISE[0].T)
    return writer


def write_image(path):
    aj.tools.imwrite(NOISE, path)


def show(path):
    gui = aj.GUI("noise", (32, 32), show_gui=False)
    gui.set_image(NOISE)
    gui.show(path)


WRITERS = {
    "image.png": write_image,
    "image.jpg": write_image,
    "image.bmp": write_image,
    "shown.png": show,
    "binary.ply": lambda path: mesh().export(path),
    "ascii.ply": lambda path: mesh().export_ascii(path),
}


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("is_new", [False, True])
@pytest.mark.parametrize("name", WRITERS)
def test_a_file_is_written_whole_or_not_at_all(tmp_path, name, is_new):
    path = tmp_path / name
    WRITERS[name](path)
    size = path.stat().st_size
    path.unlink() if is_new else path.write_text("older")
    before = contents(tmp_path)
    for room in 0, size - 1:
        with pytest.raises(OSError) as caught, room_for(room):
            WRITERS[name](path)
        assert (caught.value.errno, caught.value.filename) == (errno.EFBIG, str(path))
        assert contents(tmp_path) == before


def test_links_modes_and_devices_stay_what_they_are(tmp_path):
    real, link, full = tmp_path / "real.ply", tmp_path / "link.ply", tmp_path / "full.ply"
    real.touch(0o640)
    link.symlink_to(real)
    mesh().export(link)
    assert link.is_symlink() and real.read_bytes().startswith(b"ply")
    assert stat.S_IMODE(real.stat().st_mode) == 0o640
    os.mkfifo(full)
    reader = os.open(full, os.O_RDONLY | os.O_NONBLOCK)
    mesh().export(full)
    assert full.is_fifo() and os.read(reader, 3) == b"ply"
    os.close(reader)


def test_a_video_keeps_its_frames_and_the_last_whole_file(tmp_path):
    video = aj.tools.VideoManager(tmp_path, automatic_build=False)
    video.write_frame(NOISE)
    (tmp_path / "video.mp4").write_text("older")
    before = contents(tmp_path)
    with pytest.raises(OSError, match=r"File too large: .*000001\.png"), room_for(1000):
        video.write_frame(NOISE)
    with pytest.raises(RuntimeError, match=r"(?s)video\.mp4.*File too large"), room_for(1000):
        video.make_video()
    assert contents(tmp_path) == before and video.frame_counter == 1


def test_a_recorded_frame_is_whole_or_absent(tmp_path):
    script = """if True:
        import resource, numpy as np, adjoin as aj
        gui = aj.GUI("noise", (32, 32), show_gui=False)
        gui.show()
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
        gui.set_image(np.random.rand(32, 32, 3))
        gui.show()
    """
    (tmp_path / "script.py").write_text(script)
    words = [sys.executable, "-m", "adjoin", "--record", "frames", "script.py"]
    result = execute(words, {"PYTHONPATH": ROOT / "build/python"}, cwd=tmp_path)
    assert result.status == 1 and f"File too large: '{tmp_path}/frames/000001.png'" in result.stderr
    assert os.listdir(tmp_path / "frames") == ["000000.png"]
