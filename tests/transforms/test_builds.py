"""A build that is composed in a pipeline of the user's."""

import apache_beam as beam
import pytest
from apache_beam.testing.util import assert_that, equal_to
from apache_beam.transforms.display import DisplayData

import recordbeam as rb
from recordbeam import transforms as t

STEPS = (t.ParseShards, t.ConvertToRecords, t.FrameRecordIO, t.WriteShards)
OPTIONS = {"label": "y", "one_hot": "city", "split": "train=0.8,test=0.2", "task_size": 4000}


@pytest.fixture
def source(tmp_path):
    path = tmp_path / "rows.csv"
    path.write_text("y,x,city\n" + "".join(f"{n},{n / 4},c{n % 7}\n" for n in range(1000)))
    return path


def records(folder):
    return {
        name: b"".join(path.read_bytes() for path in sorted((folder / name).iterdir()))
        for name in ("train", "test")
    }


@pytest.mark.parametrize("repeat", [False, True], ids=["once", "every bundle twice"])
@pytest.mark.parametrize("shuffle", [False, True], ids=["in order", "shuffled"])
def test_the_four_give_the_same_bytes_when_not_fused(pipeline, source, tmp_path, shuffle, repeat):
    rb.build(source, tmp_path / "plain", shuffle=shuffle, **OPTIONS)
    with pipeline(repeat) as p:
        flow = p | t.StartBuild(source, tmp_path / "out", shuffle=shuffle, **OPTIONS)
        for step in STEPS:
            flow = flow | step() | f"After{step.__name__}" >> beam.Reshuffle()
        flow | t.FinishBuild()
    assert records(tmp_path / "out") == records(tmp_path / "plain")


def test_a_batch_that_goes_missing_publishes_nothing(pipeline, source, tmp_path):
    with pytest.raises(Exception, match="nothing was published"), pipeline() as p:
        parsed = p | t.StartBuild(source, tmp_path / "out", **OPTIONS) | t.ParseShards()
        kept = parsed | beam.Filter(lambda chunk: chunk.task != 1 or chunk.last)
        kept | t.ConvertToRecords() | t.FrameRecordIO() | t.WriteShards() | t.FinishBuild()
    assert not (tmp_path / "out/manifest.json").exists()


def test_two_builds_can_share_the_four(pipeline, source, tmp_path):
    with pipeline() as p:
        starts = [p | y >> t.StartBuild(source, tmp_path / y, label=y, drop="city") for y in "xy"]
        flow = starts | beam.Flatten() | beam.Reshuffle()
        for step in STEPS:
            flow |= step()
        flow | t.FinishBuild()
    assert rb.read(tmp_path / "y")[1].tolist() == list(range(1000))
    assert rb.read(tmp_path / "x")[1].tolist() == [n / 4 for n in range(1000)]


def test_build_dataset_gives_its_result_and_counters_and_then_has_nothing_to_do(
    pipeline, counters, source, tmp_path
):
    with source.open("a") as file:
        file.write("1,oops,c1\n")
    for changed in (True, False):
        with pipeline() as p:
            result = p | t.BuildDataset(source, tmp_path / "out", max_bad_rows=1, **OPTIONS)
            facts = result | beam.Map(lambda r: (r.changed, r.rows_written))
            assert_that(facts, equal_to([(changed, 1000)]))
        if changed:
            size = sum(map(len, records(tmp_path / "out").values()))
            expected = {"rows_read": 1001, "rows_written": 1000, "rows_rejected": 1}
            assert counters(p) == expected | {"bytes_written": size}
    assert not any(counters(p).values())


def test_bad_data_fails_the_pipeline_with_its_place(pipeline, source, tmp_path):
    with source.open("a") as file:
        file.write("1,oops,c1\n")
    with pytest.raises(Exception, match='rows.csv:1002: column "x"'), pipeline() as p:
        p | t.BuildDataset(source, tmp_path / "out", **OPTIONS)


def test_options_are_checked_at_once_and_displayed():
    with pytest.raises(rb.UsageError, match="--workers does not apply"):
        t.BuildDataset("in", "out", workers=2)
    items = DisplayData.create_from(t.BuildDataset("in", "out", seed=3)).items
    assert {item.key: item.value for item in items}["seed"] == "3"


def test_secrets_serve_local_workers_and_stay_out_of_the_graph(pipeline, s3, source, monkeypatch):
    from apache_beam.internal import pickler

    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    secret = {"storage_options": {"s3": s3.options["s3"] | {"key": "me", "secret": "the-secret"}}}
    rb.write(f"{s3.url}/in.pbr", [[1.0]], **secret)
    pickled, real = [], pickler.dumps
    monkeypatch.setattr(pickler, "dumps", lambda o, *a, **k: pickled.append(o) or real(o, *a, **k))
    with pipeline() as p:
        p | t.BuildDataset(source, f"{s3.url}/a", label="y", drop="city", **secret)
        samples = p | t.ReadFromRecordIO(f"{s3.url}/in.pbr", **secret)
        samples | t.WriteToRecordIO(f"{s3.url}/b", **secret)
        graph = p.to_runner_api().SerializeToString()
    assert [len(rb.read(f"{s3.url}/{name}", **secret)[0]) for name in "ab"] == [1000, 1]
    from apache_beam.internal.cloudpickle import cloudpickle

    plain = b"".join([graph, *map(cloudpickle.dumps, pickled)])
    assert s3.options["s3"]["endpoint_url"].encode() in plain and b"the-secret" not in plain
