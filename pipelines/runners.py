"""Setting up the runner that a build names, and running its job there."""

import contextlib
import re
import tempfile
from pathlib import Path
from typing import Any

import apache_beam as beam
from apache_beam.options import pipeline_options as views
from apache_beam.runners.runner import PipelineState

from recordbeam.errors import RunnerError, UsageError
from recordbeam.machine import cores
from recordbeam.pipelines import flags, staging
from recordbeam.planning.job import Job
from recordbeam.recipe.options import Recipe
from recordbeam.storage.files import Storage
from recordbeam.storage.urls import protocol_of, shown
from recordbeam.transforms import rounds
from recordbeam.transforms.workers import warn_of_secrets

_THIS_MACHINE = re.compile(r"(\w+://)?(localhost|127\.0\.0\.1|\[::1\])(:\d+)?/?")


class Runner:
    """One job on one runner. Making it raises every mistake that shows before submitting."""

    in_process = False  # Whether the workers are threads here, and so share progress and secrets.
    on_this_machine = False
    cannot_detach = ""  # The reason.

    def __init__(self, name: str, options: Any, recipe: Recipe, storage: Storage) -> None:
        self.name, self.options, self.workers = name, options, recipe.workers
        self.urls = [*recipe.inputs, *filter(None, (recipe.labels, recipe.output))]
        self.detached = bool(options.view_as(views.StandardOptions).no_wait_until_finish)
        self.result: Any = None
        options.view_as(views.StandardOptions).runner = None
        if options.view_as(views.StandardOptions).streaming:
            raise UsageError("a build is a batch job. Leave out --streaming.")
        self.configure()
        if self.detached and self.cannot_detach:
            raise UsageError(f"--no_wait_until_finish would end the job: {self.cannot_detach}.")
        if not self.in_process:
            self._require_reachable()
            warn_of_secrets(storage)

    def configure(self) -> None:
        raise NotImplementedError

    def _require_reachable(self) -> None:
        for url in self.urls:
            local = "://" not in url and not self.on_this_machine
            if local or protocol_of(url) == "memory":
                raise UsageError(
                    f"{shown(url)} is on this machine, where the workers of {self.name} cannot "
                    "reach it. Use a URL such as s3://BUCKET/PATH or gs://BUCKET/PATH, or "
                    "file:///PATH for a folder that every worker mounts."
                )

    def beam_runner(self) -> Any:
        return self.name

    def submit(self, job: Job) -> None:
        """Some runners return at once, and others when the job has ended."""
        try:
            pipeline = beam.Pipeline(self.beam_runner(), self.options)
        except ValueError as error:
            faults = str(error).partition("\n")[2] or str(error)
            raise UsageError(f"Beam's options: {' '.join(faults.split())}") from None
        rounds.run(pipeline, job)
        # Beam's check that the graph survives a round trip would only cost time.
        self.result = pipeline.run(test_runner_api=False)

    def wait(self) -> None:
        self.result.wait_until_finish()

    @property
    def running(self) -> bool:
        """Whether a job may still be at work. Where its runner is out of reach, it may."""
        try:
            return self.result is not None and not PipelineState.is_terminal(self.result.state)
        except Exception:
            return True

    def cancel(self) -> None:
        self.result.cancel()

    def close(self) -> None:
        """Ends whatever this process started for the job."""

    @property
    def title(self) -> str:
        return f"the job on {self.name}"


class Local(Runner):
    """Plain DirectRunner would download Prism, and FnApiRunner's other modes open ports."""

    on_this_machine = True
    cannot_detach = "the local runner is part of this process"

    def configure(self) -> None:
        direct = self.options.view_as(views.DirectOptions)
        if self.workers or direct.direct_num_workers == 1:
            direct.direct_num_workers = self.workers or cores()
        self.in_process = direct.direct_running_mode != "multi_processing"

    def beam_runner(self) -> Any:
        from apache_beam.runners.portability.fn_api_runner import FnApiRunner

        return FnApiRunner()


class Staged(Runner):
    """A runner whose workers start from Beam's image, and install what the job stages."""

    own_image = False

    def submit(self, job: Job) -> None:
        setup = self.options.view_as(views.SetupOptions)
        image = self.own_image or self.options.view_as(views.WorkerOptions).sdk_container_image
        packages = setup.extra_packages or []
        brought = any(Path(package).name.startswith("recordbeam-") for package in packages)
        with tempfile.TemporaryDirectory() as folder:
            if not (self.in_process or image or brought):
                Path(folder, staging.NAME).write_bytes(staging.source_distribution(self.urls))
                # First, since the user's own packages may depend on it.
                setup.extra_packages = [str(Path(folder, staging.NAME)), *packages]
            super().submit(job)


class Dataflow(Staged):
    def configure(self) -> None:
        cloud = self.options.view_as(views.GoogleCloudOptions)
        given = {
            "--project": cloud.project,
            "--region": cloud.region,
            "--temp_location": cloud.temp_location or cloud.staging_location,
        }
        if missing := [flag for flag, value in given.items() if not value]:
            raise UsageError(f"DataflowRunner needs {', '.join(missing)}, after --.")
        if cloud.template_location:
            raise UsageError(
                "a build is planned when it is submitted, so it cannot be a template. Leave out "
                "--template_location."
            )
        if self.options.view_as(views.TestOptions).dry_run:
            raise UsageError("Beam's --dry_run builds nothing. Give --dry-run before -- instead.")
        pool = self.options.view_as(views.WorkerOptions)
        pool.max_num_workers = pool.max_num_workers or self.workers

    def submit(self, job: Job) -> None:
        cloud = self.options.view_as(views.GoogleCloudOptions)
        cloud.job_name = cloud.job_name or f"recordbeam-{job.run[:12]}"
        super().submit(job)

    def wait(self) -> None:
        from apache_beam.runners.dataflow.dataflow_runner import DataflowRuntimeException

        try:
            super().wait()
        except DataflowRuntimeException as error:
            if not str(error).endswith("\nNone"):  # Beam's text for a job that left no message.
                raise
            raise RunnerError(
                f"{self.title} ended as {self.result.state}. Its log in the console says why."
            ) from None

    @property
    def title(self) -> str:
        return f"the Dataflow job {self.result.job_id()}"


class Portable(Staged):
    """Flink, and any other runner behind Beam's job service."""

    def configure(self) -> None:
        portable = self.options.view_as(views.PortableOptions)
        flink = self.options.view_as(views.FlinkRunnerOptions)
        if self.name == "PortableRunner" and not portable.job_endpoint:
            raise UsageError("PortableRunner needs its job server: -- --job_endpoint=HOST:PORT.")
        embedded = self.name == "FlinkRunner" and flink.flink_master in ("[local]", "[auto]")
        kind = (portable.environment_type or ("LOOPBACK" if embedded else "DOCKER")).upper()
        address = portable.job_endpoint or ("localhost" if embedded else flink.flink_master)
        debug = self.options.view_as(views.DebugOptions)
        self.in_process = kind == "LOOPBACK" and not debug.lookup_experiment(
            "use_loopback_process_worker"
        )
        self.on_this_machine = kind == "LOOPBACK" or (
            kind != "DOCKER" and bool(_THIS_MACHINE.fullmatch(address))
        )
        self.own_image = kind == "DOCKER" and bool(
            portable.environment_config
            or portable.lookup_environment_option("docker_container_image")
        )
        if kind == "LOOPBACK":
            self.cannot_detach = "LOOPBACK workers are part of this process"
        elif not portable.job_endpoint and (embedded or not flink.flink_submit_uber_jar):
            self.cannot_detach = (
                "its job server is part of this process. Add --flink_submit_uber_jar, or name a "
                "running one with --job_endpoint"
            )
        if self.workers and flink.parallelism == -1:  # Without it, Flink uses one slot.
            flink.parallelism = self.workers

    def submit(self, job: Job) -> None:
        import grpc

        try:
            super().submit(job)
        except grpc.FutureTimeoutError:
            address = self.options.view_as(views.PortableOptions).job_endpoint or "its port"
            raise RunnerError(
                f"no job server answers at {address}. Start it, or check --job_endpoint."
            ) from None

    @property
    def title(self) -> str:
        return f"the job {self.result._job_id}"


class Dask(Runner):
    def configure(self) -> None:
        from apache_beam.runners.dask.dask_runner import DaskOptions

        self._own, self._open = self.options.view_as(DaskOptions), contextlib.ExitStack()
        if not (self._own.address or self._own.scheduler_file):
            self.on_this_machine = True
            self.cannot_detach = "without --dask_client_address, the cluster is this process's"
        elif self._own.address:
            self.on_this_machine = bool(_THIS_MACHINE.fullmatch(self._own.address))

    def beam_runner(self) -> Any:
        from apache_beam.runners.dask.dask_runner import DaskRunner

        return DaskRunner()

    def submit(self, job: Job) -> None:
        import distributed

        from recordbeam.pipelines import dask_cluster

        own = self._own
        if self.cannot_detach:
            own.address = self._open.enter_context(dask_cluster.local(self.workers or cores()))
        with dask_cluster.connect(own.address, own.scheduler_file, own.timeout) as client:
            threads = dask_cluster.prepare(client, self.urls)
        # Lots fall into lanes by a hash, so there are spare ones. Each costs scheduling time.
        own.npartitions = own.npartitions or self.workers or min(4 * threads, max(threads, 128))
        own.partition_size = None
        super().submit(job)
        self._open.callback(self.result.client.close)
        if self.detached:
            distributed.fire_and_forget(self.result.futures)

    def close(self) -> None:
        self._open.close()


def choose(recipe: Recipe, storage: Storage, beam_options: Any) -> Runner:
    name, options = flags.parse(recipe.runner, beam_options)
    kinds = {"DirectRunner": Local, "DataflowRunner": Dataflow, "DaskRunner": Dask}
    return kinds.get(name, Portable)(name, options, recipe, storage)
