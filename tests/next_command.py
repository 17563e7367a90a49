"""Runs the command that a summary ends with, in this process, with its words split by a real shell."""

import subprocess

from typer.testing import CliRunner

from eartune.cli.finetune import run_output
from eartune.cli.main import build_app


def next_words(report, folder):
    label, command = run_output(report, folder).text.splitlines()[-1].split(maxsplit=1)
    program, *words = subprocess.check_output(["sh", "-c", f"printf '%s\\n' {command}"], text=True).splitlines()
    assert (label, program) == ("Next:", "eartune")
    return words


def run_next(report, folder):
    done = CliRunner().invoke(build_app(), next_words(report, folder), catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.stdout
