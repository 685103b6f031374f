"""Checks that each folder includes only itself and the folders above it in LAYERS."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

LAYERS = (
    "include",
    "src/base",
    "src/ir",
    "src/analysis",
    "src/front",
    "src/opt",
    "src/autodiff",
    "src/tile",
    "src/codegen",
    "src/toolchain",
    "src/compile",
    "src/device",
    "src/runtime",
    "fuzz",
)

# These see the library as any user does. The benchmark also times the example.
CLIENTS = {
    "cli": ("include", "cli", "fuzz"),
    "python": ("include", "python"),
    "examples": ("include", "examples"),
    "bench": ("include", "examples", "bench"),
}

ALLOWED = {layer: LAYERS[: index + 1] for index, layer in enumerate(LAYERS)} | CLIENTS
INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')


def folder_of(path: Path, root: Path) -> str:
    parts = path.relative_to(root).parts
    return "/".join(parts[: 2 if parts[0] == "src" else 1])


def resolve(name: str, source: Path, root: Path) -> Path | None:
    """The project's file that an #include names, or None for a system header."""
    folders = (source.parent, root / "include", root / "src", root / "examples", root / "fuzz")
    paths = ((folder / name).resolve() for folder in folders)
    return next((path for path in paths if path.is_file() and path.is_relative_to(root)), None)


def faults_in(source: Path, root: Path) -> Iterator[str]:
    place, folder = source.relative_to(root), folder_of(source, root)
    if folder not in ALLOWED:
        yield f"{place}: error: {folder} is not one of the layers"
        return
    for number, line in enumerate(source.read_text().splitlines(), 1):
        match = INCLUDE.match(line)
        header = resolve(match[1], source, root) if match else None
        if header and folder_of(header, root) not in ALLOWED[folder]:
            yield f"{place}:{number}: error: {folder} may not include {header.relative_to(root)}"


def main() -> int:
    root = Path(sys.argv[1]).resolve() if len(sys.argv) > 1 else ROOT
    tops = ("include", "src", "fuzz", *CLIENTS)
    sources = sorted(path for top in tops for path in (root / top).rglob("*.[ch]"))
    faults = [fault for source in sources for fault in faults_in(source, root)]
    for fault in faults:
        print(fault, file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
