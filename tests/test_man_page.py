"""The man page is well formed, and in step with the command."""

import re
import shutil
import subprocess
import textwrap

import pytest

from harness import COMMAND, execute

PAGE = COMMAND.parent / "generated/adjoin.1"

pytestmark = pytest.mark.skipif(not shutil.which("mandoc"), reason="needs mandoc")


def section(title):
    text = subprocess.check_output(["mandoc", "-Tascii", "-Owidth=200", PAGE], text=True)
    return textwrap.dedent(
        re.search(rf"^{title}\n(.*?)^\w", re.sub(".\b", "", text), re.M | re.S)[1]
    )


def help_text():
    return execute([COMMAND, "--help"]).stdout


def test_mandoc_has_no_warning():
    done = execute(["mandoc", "-Tlint", "-Wwarning", PAGE])
    assert [line for line in done.stdout.splitlines() if "date in the future" not in line] == []


def test_it_has_the_commands_of_the_help():
    usages = re.findall(r"^  (adjoin .*)", help_text(), re.M)
    assert "adjoin devices" in usages
    assert re.findall(r"^adjoin .*", section("COMMANDS"), re.M) == usages


def test_it_has_the_options_of_the_help():
    option = r"-[-a-z]+(?: [A-Z]+(?:,\.\.\.)?(?= |$))?"
    options = re.findall(rf"^  ({option})", help_text(), re.M)
    assert {"--json", "-o OUT", "--wrt NAME,..."} <= set(options)
    assert re.findall(rf"^{option}", section("OPTIONS"), re.M) == options


def test_its_example_prints_what_it_says(tmp_path):
    source, session = re.findall(r"^    \S.*?(?=^\S|\Z)", section("EXAMPLES"), re.M | re.S)
    (tmp_path / "cube.py").write_text(textwrap.dedent(source))
    command, *printed = textwrap.dedent(session).strip().splitlines()
    assert execute([COMMAND, *command.split()[2:]], cwd=tmp_path).stdout.splitlines() == printed
