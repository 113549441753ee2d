"""Exporting a workspace as a table and as reports, and again into the same folder."""

import sys
import time
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import LiverLungCADLib as cad
from LiverLungCADLib.core.edits import Editor
from LiverLungCADLib.workspace.store import labels_files
from made_ct import render
from made_labels import results_for

found = results_for(render())
accepted = Editor("liver", found.of("liver"), "reader").accept(["liver-1", "liver-2"])
(volume,) = found.volumes
for count in map(int, sys.argv[1:] or (100, 1000, 10_000)):
    with TemporaryDirectory() as name:
        for number in range(count):
            identity = replace(volume.identity, voxels_sha256=f"{number:012x}".ljust(64, "0"))
            labels = replace(found, volumes=(replace(volume, identity=identity),))
            (folder := Path(name, "cases", str(number))).mkdir(parents=True)
            for path, content in labels_files(labels.with_organ("liver", accepted), folder).items():
                path.write_bytes(content)
        for title, form in (("table", "csv"), ("table again", "csv"), ("reports", "text")):
            wall, processor = time.perf_counter(), time.process_time()
            cad.export(Path(name, "cases"), Path(name, form), form)
            wall, processor = time.perf_counter() - wall, time.process_time() - processor
            print(
                f"{count} cases, {title}: {wall:.2f} s, {processor:.2f} s of the processor",
                flush=True,
            )
