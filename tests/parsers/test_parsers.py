"""A seeded second or two of each entry. `make fuzz-parsers` is the long run."""

import subprocess

import pytest
import seeds

from harness import COMMAND

RUNS = {"npy": 3000, "cache": 300, "ir": 3000, "manifest": 1000, "source": 2500}


@pytest.mark.parametrize("reader", RUNS)
def test_a_reader_survives_its_seeds_and_their_mutants(reader, tmp_path):
    paths, words = seeds.write_seeds(reader, COMMAND, tmp_path, 60)
    (tmp_path / "words").write_bytes(b"\n".join(words))
    program = COMMAND.parent / f"tests/parsers/fuzz_{reader}"
    arguments = [program, str(RUNS[reader]), "words", *paths]
    done = subprocess.run(arguments, cwd=tmp_path, capture_output=True, timeout=300, check=False)
    said = (done.stdout + done.stderr[-4000:]).decode(errors="replace")
    assert done.returncode == 0, f"{said}\nThe input is {tmp_path}/input"
    assert done.stdout == b"%d inputs\n" % (len(paths) + RUNS[reader])
