"""Saved cases for the tests of exports, reviewed by script."""

from dataclasses import replace

import typer
from typer.testing import CliRunner

from LiverLungCADLib.cli.export import export
from LiverLungCADLib.cli.terminal import plain_errors
from LiverLungCADLib.core.edits import Editor
from LiverLungCADLib.core.labels import Review
from LiverLungCADLib.imaging.survey import read_ct_file
from LiverLungCADLib.util.records import now
from LiverLungCADLib.workspace.location import Location, write_location
from LiverLungCADLib.workspace.store import write_labels
from made_labels import CUBOIDS, results_for


def reviewed(scan, cuboids=CUBOIDS, status="done", reader="reader", **of_the_first):
    """Labels of the scan at that path, with every cuboid accepted."""
    labels = results_for(read_ct_file(scan), cuboids, [0.9, 0.7, 0.6])
    liver = labels.of("liver")
    liver = Editor("liver", liver, reader).accept([finding.id for finding in liver.findings])
    findings = [replace(one, **of_the_first) for one in liver.findings[:1]]
    review = status and Review(status, reader, now())
    liver = replace(liver, findings=(*findings, *liver.findings[1:]), review=review)
    return labels.with_organ("liver", liver)


def save_case(labels, folder, scan=None, patient=""):
    write_labels(labels, folder)
    if scan is not None:
        write_location(Location((str(scan),), patient=patient), folder)
    return folder


def run_export(*arguments, status=0):
    app = typer.Typer()
    app.command()(plain_errors()(export))
    result = CliRunner().invoke(app, [str(one) for one in arguments], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output
