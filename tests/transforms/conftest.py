import contextlib

import pytest


@pytest.fixture
def pipeline():
    """Makes a pipeline on two local workers. With `repeat`, it runs every bundle twice."""
    import apache_beam as beam
    from apache_beam.options.pipeline_options import PipelineOptions
    from apache_beam.runners.portability.fn_api_runner import FnApiRunner

    @contextlib.contextmanager
    def make(repeat=False):
        flags = ["--direct_num_workers=2", f"--direct_runner_bundle_repeat={int(repeat)}"]
        with beam.Pipeline(FnApiRunner(), PipelineOptions(flags)) as made:
            yield made

    return make


@pytest.fixture
def counters():
    def of(pipeline):
        found = {}
        for counter in pipeline.result.metrics().query()["counters"]:
            if counter.key.metric.namespace == "recordbeam":
                name = counter.key.metric.name
                found[name] = found.get(name, 0) + counter.result
        return found

    return of
