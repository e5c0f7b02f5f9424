"""The progress bar, on a pseudo-terminal."""

import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")

START = """
import sys, time
from warpcli.cli import messages
bar = messages.ProgressBar()
"""
UNTIL_DRAWN = """
while not bar._shown:
    time.sleep(0.02)
bar.close()
"""


def on_terminal(code, **environment):
    screen, stderr = os.openpty()
    subprocess.run(
        [sys.executable, "-c", START + code], stderr=stderr, env=os.environ | environment, check=True
    )
    os.write(stderr, b".")
    shown = os.read(screen, 10_000).decode()
    os.close(screen)
    os.close(stderr)
    return shown


@pytest.mark.slow
def test_short_work_draws_nothing_and_loads_no_tqdm():
    code = "messages._SECONDS_BEFORE_BAR = 60; bar(0.5); time.sleep(0.5); assert 'tqdm' not in sys.modules"
    assert on_terminal(code) == "."


def test_skipped_jobs_do_not_make_the_rest_look_quick():
    shown = on_terminal("bar.started -= 3600; bar(9, 10, skipped=8)" + UNTIL_DRAWN)
    assert "| 9/10 [1:00:0" in shown and "<1:00:0" in shown


def test_a_terminal_without_unicode_gets_a_plain_bar_that_fits_its_line():
    shown = on_terminal("bar.started -= 2; bar(0.5)" + UNTIL_DRAWN, PYTHONIOENCODING="ascii")
    line = shown.split("\r")[1].removesuffix("\x1b[K")
    assert line.startswith(" 50%|###") and len(line) == 79
