"""Runs libFuzzer on each reader in turn, until it has had so many seconds of CPU time.

    run.py COMMAND BUILD SECONDS [READER...]

BUILD/corpus keeps what was learnt for the next run, and BUILD/findings the inputs that failed.
"""

import re
import resource
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import seeds

LIMITS = ["-timeout=10", "-rss_limit_mb=2048"]


def children_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def fuzz(reader, command, build, seconds, scratch):
    corpus, findings = build / "corpus" / reader, build / "findings"
    findings.mkdir(exist_ok=True)
    _, words = seeds.write_seeds(reader, command, corpus, 2000)
    spelled = ("".join(f"\\x{byte:02x}" for byte in word) for word in words)
    (scratch / "words").write_text("".join(f'"{word}"\n' for word in spelled))
    # A copy, so that a build in the meantime changes nothing.
    program = shutil.copy(build / f"tests/parsers/fuzz_{reader}", scratch)
    options = [*LIMITS, f"-dict={scratch}/words", f"-artifact_prefix={findings}/{reader}-"]
    options += [f"-max_len={seeds.LARGEST_SEED * (3 if reader == 'manifest' else 1)}"]
    options += ["-close_fd_mask=2", "-print_final_stats=1", "-len_control=0"]

    # libFuzzer goes by the clock, so on a busy machine it takes several turns.
    log, start = build / f"{reader}.log", children_seconds()
    with log.open("w") as output:
        while (left := start + seconds - children_seconds()) > 0:
            words = [program, *options, f"-max_total_time={max(int(left) + 1, 10)}", corpus]
            if subprocess.run(words, stdout=output, stderr=output, check=False).returncode:
                sys.exit(f"{log.read_text(errors='replace')[-6000:]}\n{reader}: see {log}")
    text = log.read_text(errors="replace")
    runs = sum(map(int, re.findall(r"number_of_executed_units: (\d+)", text)))
    edges = re.findall(r" cov: (\d+)", text)[-1]
    spent = children_seconds() - start
    print(f"{reader}: {spent:.0f} s of CPU, {runs:,} inputs, {edges} edges, no finding", flush=True)


def main(command, build, seconds, *readers):
    for reader in readers or seeds.READERS:
        with tempfile.TemporaryDirectory() as scratch:
            fuzz(reader, command, Path(build), float(seconds), Path(scratch))


if __name__ == "__main__":
    main(*sys.argv[1:])
