"""ReadFromRecordIO, and the coders of what it gives."""

import json
from pathlib import Path

import apache_beam as beam
import numpy as np
import pytest
from apache_beam.testing.util import assert_that, equal_to
from PIL import Image

import recordbeam as rb
from recordbeam.dataset.locate import locate
from recordbeam.reading import ranges
from recordbeam.storage.files import Storage
from recordbeam.transforms import ReadFromRecordIO, WriteToRecordIO


@pytest.fixture(params=["dense", "sparse"])
def dataset(request, tmp_path, monkeypatch):
    lines = (f"{n} " + " ".join(f"{k + 1}:1" for k in range(n % 5 + 1)) for n in range(500))
    (tmp_path / "in.libsvm").write_text("\n".join(lines))
    rb.build(tmp_path / "in.libsvm", tmp_path / "out", shards=2, sparse=request.param == "sparse")
    monkeypatch.setattr(ranges, "RANGE_BYTES", 3000)
    monkeypatch.setattr(ranges, "REMOTE_BLOCK_BYTES", 1000)
    return tmp_path / "out"


def test_a_dataset_is_read_in_ranges_that_hold_each_record_once(pipeline, counters, dataset):
    assert len(list(ranges.ranges(locate(Storage(), dataset), 3000))) > 6
    with pipeline() as p:
        samples = p | ReadFromRecordIO(dataset) | beam.Reshuffle()
        found = samples | beam.Map(lambda s: (int(s.label()[0]), int(s.feature().sum())))
        assert_that(found, equal_to([(n, n % 5 + 1) for n in range(500)]))
    assert counters(p)["records_read"] == 500


def test_a_shard_that_is_cut_short_fails_the_read(pipeline, dataset):
    shard = min((dataset / "train").iterdir())
    shard.write_bytes(shard.read_bytes()[:-60])
    with pytest.raises(Exception, match=f"{shard.name}.* cut short"), pipeline() as p:
        p | ReadFromRecordIO(dataset)


def test_the_sdks_files_are_read_whole(pipeline, sdk, tmp_path):
    for n in range(3):
        with open(tmp_path / f"{n}.pbr", "wb") as file:
            sdk.write_numpy_to_dense_tensor(file, np.ones((10, 2)), np.arange(10.0) + 10 * n)
    with pipeline() as p:
        samples = p | ReadFromRecordIO(tmp_path / "*.pbr")
        assert_that(samples | beam.Map(lambda s: s.label()[0]), equal_to(range(30)))


def test_a_missing_path_is_reported_before_the_pipeline_runs(tmp_path):
    with pytest.raises(rb.NoInputError, match="no such file"):
        beam.Pipeline() | ReadFromRecordIO(tmp_path / "missing")


def test_records_cross_a_shuffle_with_and_without_a_type_hint(pipeline):
    samples = [rb.Sample([float(n)], n) for n in range(5)]
    with pipeline() as p:
        records = p | beam.Create(samples) | beam.Map(rb.Sample.to_record)
        hinted = records | beam.Reshuffle() | beam.Map(lambda r: r).with_output_types(rb.Record)
        back = hinted | "Again" >> beam.Reshuffle() | beam.Map(rb.Sample.from_record)
        assert_that(back, equal_to(samples))


def test_reading_filtering_and_writing_keeps_the_classes_and_the_state(pipeline, tmp_path):
    rows = [{"y": "abc"[n % 3], "city": f"c{n % 2}", "x": n} for n in range(30)]
    rb.build(rows, tmp_path / "all", label="y", one_hot="city", standardize="x")
    with pipeline() as p:
        kept = p | ReadFromRecordIO(tmp_path / "all") | beam.Filter(lambda s: s.label()[0] > 0)
        kept | WriteToRecordIO(tmp_path / "some", like=tmp_path / "all")
    manifest = json.loads((tmp_path / "some/manifest.json").read_text())
    assert (manifest["classes"], manifest["rows_written"]) == (["a", "b", "c"], 20)
    assert rb.encode(tmp_path / "some", rows[:2]) == rb.encode(tmp_path / "all", rows[:2])


def test_images_are_read_filtered_and_written_with_their_bytes(pipeline, tmp_path):
    for number in range(6):
        path = tmp_path / "in" / "ab"[number % 2] / f"{number}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (8, 8), 40 * number).save(path)
    rb.build(tmp_path / "in", tmp_path / "all")
    with pipeline() as p:
        kept = p | ReadFromRecordIO(tmp_path / "all") | beam.Filter(lambda s: s.label()[0] == 1)
        kept | WriteToRecordIO(tmp_path / "some", like=tmp_path / "all", shuffle=True)
    rb.export(tmp_path / "some", tmp_path / "back")
    back, given = (
        sorted(map(Path.read_bytes, (tmp_path / n / "b").iterdir())) for n in ("back", "in")
    )
    assert back == given and not (tmp_path / "back/a").exists()
