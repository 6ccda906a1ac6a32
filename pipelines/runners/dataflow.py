"""Google Cloud Dataflow."""

from apache_beam.options import pipeline_options as views

from recordbeam.errors import RunnerError, UsageError
from recordbeam.pipelines.runners.base import Staged
from recordbeam.planning.job import Job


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
