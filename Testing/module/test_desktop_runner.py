"""`Testing/run slicer`, with the host in Slicer's place."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

TESTING = Path(__file__).parents[1]
SLICER = """#!{python}
import logging, runpy, sys
from pathlib import Path
sys.path.insert(0, "{testing}")
from slicer_host.application import start
application = start(Path(__file__).parent / "home", testing=True)
from slicer_host.window import MainWindow
window = MainWindow()
import slicer
slicer.util.exit = sys.exit
for name in ("LiverLungCAD", "LiverLungCADTraining"):
    tests = getattr(sys.modules[name], name + "Test")
    for method in [method for method in vars(tests) if method.startswith("test_")]:
        if "annotation" not in method:
            setattr(tests, method, lambda self: {others})
runpy.run_path(sys.argv[sys.argv.index("--python-script") + 1])
"""


def run(folder, program):
    (folder / "Slicer").write_text(program)
    (folder / "Slicer").chmod(0o755)
    environment = os.environ | {"LIVERLUNGCAD_SCREENSHOTS": str(folder / "out")}
    command = [TESTING / "desktop" / "run", folder]
    return subprocess.run(command, env=environment, capture_output=True, text=True)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("others", "status"),
    [("None", 0), ("self.skipTest('no torch')", 1), ("logging.error('A fault')", 1)],
)
def test_a_skip_or_a_logged_error_is_a_failure_and_a_screenshot_is_kept(tmp_path, others, status):
    done = run(tmp_path, SLICER.format(python=sys.executable, testing=TESTING, others=others))
    assert done.returncode == status, done.stdout + done.stderr
    assert ("PASSED", "FAILED")[status] in done.stdout
    assert (tmp_path / "out" / "LiverLungCAD-annotation.png").stat().st_size > 50_000


def test_a_slicer_that_runs_nothing_has_not_passed(tmp_path):
    assert run(tmp_path, "#!/bin/sh\n").returncode == 1


@pytest.mark.parametrize(("last_words", "status"), [("Switch to module:", 0), ("A fault", 1)])
def test_what_slicer_says_as_it_quits_is_a_failure(tmp_path, last_words, status):
    lines = [
        'echo PASSED >"$LIVERLUNGCAD_SCREENSHOTS/log.txt"',
        "echo Quitting",
        f"echo {last_words}",
    ]
    assert run(tmp_path, "\n".join(["#!/bin/sh", *lines])).returncode == status
