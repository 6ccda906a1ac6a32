import contextlib

import pytest


@pytest.fixture
def pipeline(recut):
    """Makes a local pipeline. With a `seed`, every bundle is tried twice, cut differently."""
    import apache_beam as beam
    from apache_beam.options.pipeline_options import PipelineOptions
    from apache_beam.runners.portability.fn_api_runner import FnApiRunner

    @contextlib.contextmanager
    def make(seed=None, workers=3):
        flags = [f"--direct_num_workers={workers}"]
        if seed is not None:
            flags += recut(seed)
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
