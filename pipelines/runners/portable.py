"""Any runner behind Beam's job service."""

from apache_beam.options import pipeline_options as views

from recordbeam.errors import RunnerError, UsageError
from recordbeam.pipelines.runners.base import Staged, is_this_machine
from recordbeam.planning.job import Job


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
        self.on_this_machine = kind == "LOOPBACK" or (kind != "DOCKER" and is_this_machine(address))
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
