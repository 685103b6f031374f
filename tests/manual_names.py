"""Checks what can be checked of a command without running it: that all it names exists."""

import functools
import re
import shlex
import subprocess
import sys
import tomllib

from harness import COMMAND, ROOT, command

FOLDERS = r"\.ci|bench|cli|cmake|docs|examples|fuzz|include|python|scripts|src|tests"
PATH = re.compile(rf"(?<![\w/.-])(?:{FOLDERS})/[\w/.*-]*[\w*]")
SOURCES = ("CMakeLists.txt", "Makefile", *FOLDERS.replace("\\", "").split("|"))

# Runs a script as far as its options.
PARSE_ONLY = """
import argparse, os, runpy, sys
parse = argparse.ArgumentParser.parse_args
argparse.ArgumentParser.parse_args = lambda *given: (parse(*given), os._exit(0))
del sys.argv[0]
sys.path[0] = os.path.dirname(sys.argv[0])
runpy.run_path(sys.argv[0], run_name="__main__")
sys.exit("it read no options")
"""


@functools.cache
def words_of_the_source():
    files = [path for top in SOURCES for path in [ROOT / top, *(ROOT / top).rglob("*")]]
    suffixes = "", ".c", ".h", ".py", ".sh", ".txt", ".cmake"
    kept = [path for path in files if path.suffix in suffixes and path.is_file()]
    return {word for path in kept for word in re.findall(r"\w+", path.read_text(errors="replace"))}


@functools.cache
def usage(subcommand):
    return command(subcommand, "--help").stdout


def unknown_to_adjoin(words):
    if not words or words[0].startswith("-"):
        return []
    if f"\n  adjoin {words[0]}" not in usage("--help"):
        return words[:1]
    known = re.findall(r"^  (-[\w-]+)", usage(words[0]), re.MULTILINE)
    return [word for word in words if word.startswith("-") and word not in known]


def unknown_to_make(words):
    text = (ROOT / "Makefile").read_text()
    patterns = {w: rf"\b{w.split('=')[0]}\b" if "=" in w else rf"^{re.escape(w)}:" for w in words}
    return [word for word in words if not re.search(patterns[word], text, re.MULTILINE)]


def unknown_to_pip(words):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = re.findall(r"\[(\w+)]", " ".join(words))
    return [extra for extra in extras if extra not in project["optional-dependencies"]]


@functools.cache
def refused_by_script(script, *words):
    path = ROOT / script
    texts = [each.read_text() for each in (path.glob("*.py") if path.is_dir() else [path])]
    if not words or not any("argparse" in text for text in texts):
        return []
    launch = [sys.executable, "-c", PARSE_ONLY, script, *words]
    variables = {"PYTHONPATH": f"{COMMAND.parent / 'python'}:{path}"}
    done = subprocess.run(launch, cwd=ROOT, env=variables, capture_output=True, check=False)
    return [done.stderr.decode().splitlines()[-1]] if done.returncode else []


def unknown_in_command(words):
    while words and (words[0] == "sudo" or "=" in words[0]):
        words = words[1:]
    program, *rest = words or [""]
    if program in ("adjoin", "build/adjoin"):
        return unknown_to_adjoin(rest)
    if program == "make":
        return unknown_to_make(rest)
    if program == "pip":
        return unknown_to_pip(rest)
    if program in ("python", "python3") and rest and PATH.match(rest[0]):
        return refused_by_script(*rest)
    return []


def unknown_in(line):
    """The files, variables, C names, targets and options in a line of code that do not exist."""
    missing = [path for path in PATH.findall(line) if not any(ROOT.glob(path))]
    names = re.findall(r"\b(?:ADJOIN|AJ|aj)_\w+", line)
    missing += [name for name in names if name not in words_of_the_source()]
    if missing or not re.search(r"\b(adjoin|make|pip|python3?) ", line):
        return missing
    line = re.sub(r"\[(\w+=\w+|--[^]]*)]", r"\1", line)  # what is optional must exist too
    line = re.sub(r" \[[A-Z.]+]", "", line)
    parts = [shlex.split(part, comments=True) for part in line.split("&&")]
    return [word for words in parts for word in unknown_in_command(words)]
