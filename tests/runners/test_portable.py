"""Beam's job service, which is the protocol that Flink speaks, with workers in their own Python."""

import contextlib
import os
import subprocess
import sys
from pathlib import Path

import pytest

import recordbeam as rb
from stores import free_port, process, wait_for

PORTABILITY = "apache_beam.runners.portability"


@pytest.fixture(scope="module")
def job_service(bare_python, tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("service"), free_port()
    command = [bare_python(), "-m", f"{PORTABILITY}.local_job_service_main", "--port", port]
    with process(*command, log=folder / "log", port=port, cwd=folder):
        yield f"--job_endpoint=localhost:{port}"


@contextlib.contextmanager
def workers(python, folder, environment):
    boot, port = folder / "boot", free_port()
    boot.write_text(f'#!/bin/sh\nexec "{python}" "{Path(__file__).parent}/boot.py" "$@" >&2\n')
    boot.chmod(0o755)
    command = [python, "-m", "apache_beam.runners.worker.worker_pool_main", "--service_port", port]
    with process(
        *command,
        f"--container_executable={boot}",
        log=folder / "workers.log",
        port=port,
        cwd=folder,
        env=environment,
    ):
        yield ["--environment_type=EXTERNAL", f"--environment_config=localhost:{port}"]


def test_a_detached_job_on_workers_that_get_the_package_by_staging_publishes_the_local_bytes(
    build, cli, job_service, bare_python, offline, tmp_path
):
    python = bare_python()
    with workers(python, tmp_path, offline) as pool:
        done = cli(*build.command("PortableRunner", job_service, *pool, "--no_wait_until_finish"))
        assert done.stdout.startswith("Submitted the job ") and done.stderr == ""
        wait_for(lambda: any(name.endswith("outcome.json") for name in build.files()), 240)
    assert build.gave_the_local_bytes()
    subprocess.run([python, "-c", "import recordbeam.native._loops"], cwd=tmp_path, check=True)
    assert not build("PortableRunner", job_service, *pool).changed


def test_a_worker_with_another_version_gives_one_plain_error(
    build, job_service, bare_python, tmp_path
):
    (tmp_path / "old/recordbeam").mkdir(parents=True)  # Nothing of ours could be unpickled there.
    (tmp_path / "old/recordbeam/__init__.py").write_text('__version__ = "0.0.1"')
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "old")}
    with workers(bare_python(), tmp_path, environment) as pool, pytest.raises(rb.RunnerError) as e:
        build("PortableRunner", job_service, *pool, "--sdk_container_image=their/own")
    assert str(e.value) == (
        f"a worker has recordbeam 0.0.1, but the job was started with {rb.__version__}. Install "
        "the same version on the workers."
    )
    assert build.files() == []


def test_flink_gets_the_workers_as_its_parallelism(build, job_service, monkeypatch):
    from apache_beam.runners.portability.portable_runner import JobServiceHandle

    sent, real = [], JobServiceHandle.get_pipeline_options
    monkeypatch.setattr(
        JobServiceHandle, "get_pipeline_options", lambda self: sent.append(real(self)) or sent[-1]
    )
    build("FlinkRunner", job_service, "--environment_type=LOOPBACK", workers=3)
    assert sent[0]["beam:option:parallelism:v1"] == "3"
    assert build.gave_the_local_bytes()


def test_bad_data_on_a_worker_keeps_its_message_and_exit_code(job_service, tmp_path):
    (tmp_path / "a.csv").write_text("y,x\n" + "1,2\n" * 50 + "1,oops\n")
    flags = [
        job_service,
        "--environment_type=LOOPBACK",
        "--experiments=use_loopback_process_worker",
    ]
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    with pytest.MonkeyPatch.context() as patch, pytest.raises(rb.DataError, match="a.csv:52: col"):
        patch.setenv("PATH", path)  # Beam starts `python`.
        rb.build(
            tmp_path / "a.csv", tmp_path / "o", label="y", runner="portable", beam_options=flags
        )


def test_a_job_server_that_does_not_answer_is_named(build):
    flags = f"--job_endpoint=localhost:{free_port()}", "--job_server_timeout=1"
    with pytest.raises(rb.RunnerError, match="no job server answers at localhost"):
        build("PortableRunner", *flags, "--sdk_container_image=their/own")
    assert build.files() == []
