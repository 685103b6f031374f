"""For each reader, inputs to start from and words to insert, made from the project's own files."""

import ast
import hashlib
import io
import itertools
import random
import re
import struct
import subprocess
import tempfile
import textwrap
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[2]
HEADER = "import math\nimport adjoin as aj\nimport adjoin as ti\n"
KERNEL = """@aj.kernel
def main(x: aj.types.NDArray[aj.f32, 1], out: aj.types.NDArray[aj.f32, 2], n: int):
    i, k, f, v, m = 0, 1, 1.5, aj.Vector([1, 2]), aj.Matrix([[1, 2], [3, 4]])
"""
KERNEL_FILES = ("tests/cases/*.py", "tests/tile_cases.py", "tests/test_[frt]*.py")
LARGEST_SEED = 4096
NUMBERS = ["0", "-1", "255", "65536", "2147483647", "4294967296", "9223372036854775807", "1e999"]


def files(*patterns):
    return sorted(path for pattern in patterns for path in ROOT.glob(pattern))


def found_in(paths, pattern):
    return sorted({word for path in paths for word in re.findall(pattern, path.read_text())})


def sample(items, most):
    items = sorted(set(items))
    return random.Random(0).sample(items, min(most, len(items)))


def is_python(text):
    try:
        return bool(ast.parse(text).body)
    except (SyntaxError, ValueError):
        return False


def kernel_texts(*patterns):
    """Each kernel of these files, and each string that is one or is code for one, as a file."""
    for path in files(*patterns):
        text = path.read_text()
        lines = text.splitlines(keepends=True)
        for node in ast.walk(ast.parse(text)):
            if isinstance(node, ast.FunctionDef) and node.decorator_list:
                piece = "".join(lines[node.decorator_list[0].lineno - 1 : node.end_lineno])
            else:
                piece = str(node.value).replace("$", "") if isinstance(node, ast.Constant) else ""
            piece = textwrap.dedent(piece)
            if re.search(r"^@(aj|ti)\.kernel", piece, re.M):
                yield HEADER + piece
            elif isinstance(node, ast.Constant) and re.search(r"[(\[]", piece) and is_python(piece):
                yield HEADER + KERNEL + textwrap.indent(piece, "    ") + "\n"


def source_seeds(command, most):
    texts = [*kernel_texts(*KERNEL_FILES, "tests/test_[dlp]*.py", "tests/differential/*/*.py")]
    for path in files("docs/*.md"):
        texts += [
            HEADER + code for code in re.findall(r"(?s)```python\n(.*?)```", path.read_text())
        ]
    words = found_in(files("src/front/*.c"), r'"([\w.]{2,40}|[-+*/%<>=!&|^@:]{1,3})"')
    words += [f"aj.{name}" for name in found_in(files("src/front/prelude/*"), r"\ndef ([a-z]\w*)")]
    words += [*NUMBERS, "\r", "\t", "\f", "\ufeff", "é", "\\", '"""', 'f"{x:.3f}"', "# coding: "]
    return [text.encode() for text in sample(texts, most)], [word.encode() for word in words]


def ir_seeds(command, most):
    texts = sample(kernel_texts(*KERNEL_FILES), most // 4)
    stages = itertools.cycle(["stage", "split", "reverse", "tiles", "lower", "optimise"])
    seeds = [re.sub(r"(?m)^//", "", (ROOT / "src/ir/text.h").read_text().split("\n//\n")[1])]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "seed.py")
        for text, stage in zip(texts, stages):
            path.write_text(text)
            for name in re.findall(r"kernel\s+def (\w+)", text)[:1]:
                flags = ["--device=interp", f"--after={stage}"] + ["--grad"] * (stage == "reverse")
                words = [command, "explain", path, name, *flags]
                listing = subprocess.run(words, capture_output=True, text=True, check=False).stdout
                head, *functions = listing.split("function")
                seeds += [f"{head}function{function}" for function in functions]
    for path in files("tests/unit/test_*.c"):
        for literal in re.findall(r'(?:"(?:[^"\\\n]|\\.)*"\s*)+', path.read_text()):
            if "function" in literal and "\\n" in literal:
                seeds.append(ast.literal_eval(f"({literal})").replace("%%", "%"))
    seeds = sample((seed for seed in seeds if len(seed) < LARGEST_SEED), most)
    words = found_in(files("src/ir/*.[ch]"), r'"([a-z]\w{1,20})"')
    words += [name.lower() for name in found_in(files("src/ir/op.h"), r"X\((\w+)")]
    words += [*NUMBERS, "nan", "0x7fc1", "#1", "\\u0000", "extent(@x, 0):i32"]
    return [seed.encode() for seed in seeds], [word.encode() for word in words]


def npy_seeds(command, most):
    types = ["?", "i1", "<i2", ">i4", "<i8", "u1", ">u2", "<u8", "<f2", ">f4", "<f4", "<f8", "<c8"]
    shapes = [(), (0,), (3,), (2, 3), (2, 0, 2), (1, 2, 1, 3)]
    seeds = []
    for dtype, shape, order, version in itertools.product(types, shapes, "CF", (1, 2, 3)):
        array = np.arange(np.prod(shape)).reshape(shape).astype(dtype, order)
        np.lib.format.write_array(file := io.BytesIO(), array, (version, 0))
        seeds.append(file.getvalue())
    words = ["'descr'", "'fortran_order'", "'shape'", "True", "False", "L", "0, ", "[", "PK"]
    return sample(seeds, most), [word.encode() for word in [*words, *types, *NUMBERS]]


def cache_seeds(command, most):
    """The first byte of each is a Subject of cache.c."""
    status = Path(command).stat()
    library = struct.pack("QQq", 19, status.st_size, status.st_mtime_ns) + bytes(command)
    code = struct.pack("QQ", 64, 80).ljust(96, b"\xc3")
    names = [b"0a" * 32 + b".adjoin" + suffix for suffix in (b"", b".Ab3dEf", b".bak")]
    seeds = [b"\0" + library, b"\1" + code, b"\2" + bytes(16), b"\3" + bytes(40)]
    return [*seeds, *(b"\4" + name for name in names)], [b".adjoin", b"\xff" * 8, bytes(8)]


BUILT_KERNELS = {
    "x[n] = aj.random()\nprint(n, f'{x[0]:.2f}', n + 1)": ["--debug"],
    "for i, j in out:\n    out[i, j] = x[i] * v[1]": ["--grad", "--unchecked", "x.dual=1"],
    "for i in range(aj.select(n < 3, -n, ~n >> 1)):\n    x[i] = image[i][0]": ["--unchecked"],
    "x[n] = x[0] * x[0]": ["--grad", "--wrt=x", "--unchecked"],
    "s = x.shape[0] + x[0]\nfor i in x:\n    out[i, 0] = s * x[i]\n"
    "while s > 1:\n    s = s * s\nfor i in x:\n    out[i, 1] = s * x[i]": ["--grad", "--unchecked"],
}
BUILT_HEADER = """@aj.kernel
def main(x: aj.types.NDArray[aj.f32, 1], out: aj.types.NDArray[aj.f32, 2], n: int, v: aj.math.vec2,
         image: aj.types.formatted("rgb10a2_unorm", aj.f32, ndim=1), k: aj.template()):
"""


def manifest_seeds(command, most):
    """Each describes the module of manifest.c, and only the first has a digest, which is wrong."""
    texts = []
    with tempfile.TemporaryDirectory() as folder:
        for (body, flags), target in itertools.product(BUILT_KERNELS.items(), ["spirv", "ptx"]):
            Path(folder, "k.py").write_text(HEADER + BUILT_HEADER + textwrap.indent(body, "    "))
            words = [command, "build", "k.py", "main", "k=2", "--target", target, "-o", "m", *flags]
            words += ["--features=all,maxPushConstantsSize=32"] * (
                target == "spirv" and len(flags) < 2
            )
            subprocess.run(words, cwd=folder, check=True, capture_output=True)
            texts.append(Path(folder, "m.json").read_text())
    texts += [path.read_text() for path in files("tests/built/*/*.json")]
    digest = hashlib.blake2b(b"code", digest_size=32).hexdigest()
    module = f'"module": {{"size": 4, "blake2b": "{digest}"}}'
    texts = [re.sub(r'(?s)"module": {.*?}', module, re.sub(r"\n +", "\n", text)) for text in texts]
    seeds = [texts[0], *(re.sub(r',\s*"digest": "\w*"', "", text) for text in texts)]
    words = found_in(files("src/runtime/aot/manifest*", "src/runtime/loader/*"), r'"[a-z_]{2,20}"')
    words += [*NUMBERS, "null", "true", "[]", "{}", '"i64"', '"u1"', "\\ud83d\\ude00", '"0xff"']
    return [seed.encode() for seed in seeds[:most]], [word.encode() for word in words]


READERS = {
    "npy": npy_seeds,
    "cache": cache_seeds,
    "ir": ir_seeds,
    "manifest": manifest_seeds,
    "source": source_seeds,
}


def write_seeds(reader, command, folder, most):
    """Returns the paths of at most `most` seeds, and the words."""
    seeds, words = READERS[reader](Path(command).resolve(), most)
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"seed{number}" for number in range(len(seeds))]
    for path, seed in zip(paths, seeds):
        path.write_bytes(seed)
    return paths, words
