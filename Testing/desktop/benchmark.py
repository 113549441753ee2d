"""Has Slicer run a benchmark: Testing/run slicer PATH --benchmark NAME [ARGUMENTS]"""

import runpy
import sys
from pathlib import Path

import slicer

sys.path.append(str(Path(sys.argv.pop(0)).parents[1]))
runpy.run_module(f"benchmarks.{sys.argv[0]}")
slicer.util.exit()
