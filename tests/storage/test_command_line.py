"""What the command line says of its flags, and of trouble on the machine."""

import gc
import logging
import sys
import tempfile

import pytest

from recordbeam.cli.main import main
from recordbeam.dataset import pruning


@pytest.fixture
def run(monkeypatch, capsys):
    monkeypatch.setattr(gc, "set_threshold", lambda *_: None)
    monkeypatch.setattr(logging.getLogger("recordbeam.storage"), "handlers", [])

    def run(*words):
        monkeypatch.setattr(sys, "argv", ["recordbeam", *words])
        with pytest.raises(SystemExit) as exit:
            main()
        return exit.value.code, capsys.readouterr()

    return run


@pytest.mark.parametrize("command", [[], ["build"]])
def test_flags_show_no_type(run, command):
    code, printed = run(*command, "--help")
    assert code == 0 and "Show this message" in printed.out and "<bool>" not in printed.out


def test_retries_and_a_missing_temporary_folder_are_one_line_each(run, monkeypatch, tmp_path):
    def prune(*_, **__):
        logging.getLogger("recordbeam.storage").warning("s3://b/a: Retrying")
        tempfile.gettempdir()

    monkeypatch.setattr(pruning, "prune", prune)
    monkeypatch.setattr(tempfile, "tempdir", None)
    monkeypatch.setattr(tempfile, "_candidate_tempdir_list", lambda: [str(tmp_path / "none")])
    code, printed = run("prune", "out")
    notice, error = printed.err.splitlines()
    assert (code, notice) == (5, "warning: s3://b/a: Retrying")
    assert error.startswith("error: No usable temporary") and "Set TMPDIR" in error
