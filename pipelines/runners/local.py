"""The default runner: threads of this process."""

from typing import Any

from apache_beam.options import pipeline_options as views

from recordbeam.machine import cores
from recordbeam.pipelines.runners.base import Runner


class Local(Runner):
    """Plain DirectRunner would download Prism, and FnApiRunner's other modes open ports."""

    on_this_machine = True
    retries = False
    cannot_detach = "the local runner is part of this process"

    def configure(self) -> None:
        direct = self.options.view_as(views.DirectOptions)
        if self.workers or direct.direct_num_workers == 1:
            direct.direct_num_workers = self.workers or cores()
        self.in_process = direct.direct_running_mode != "multi_processing"

    def beam_runner(self) -> Any:
        from apache_beam.runners.portability.fn_api_runner import FnApiRunner

        return FnApiRunner()
