"""Reading and writing from Beam YAML, with the example's own file."""

from pathlib import Path

import numpy as np
import pytest
import yaml

import recordbeam as rb
from loading import dense

yaml_transform = pytest.importorskip("apache_beam.yaml.yaml_transform")
EXAMPLE = Path(__file__).parents[2] / "examples/beam_yaml/pipeline.yaml"
ORDERS = "order,zip,total,returned\nA,02134,10,yes\nB,10001,0,no\nC,10001,30,no\n"


def run(pipeline, spec):
    with pipeline() as p:
        loaded = yaml.load(yaml.dump(spec), yaml_transform.SafeLineLoader)
        yaml_transform.expand_pipeline(p, loaded, validate_schema=None)


@pytest.fixture
def example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return yaml.safe_load(EXAMPLE.read_text())


def test_the_example_writes_a_dataset_that_yaml_reads_back(pipeline, example):
    Path("orders.csv").write_text(ORDERS)
    run(pipeline, example)
    found = {s.uid: (dense(s.feature()).ravel().tolist(), s.label()[0]) for s in rb.open("out")}
    assert found == {"A": ([1, 0, 0, -1], 1), "C": ([0, 1, 0, 1], 0)}

    example["pipeline"]["transforms"] = [
        {"type": "ReadFromRecordIO", "config": {"path": "out"}},
        {"type": "Filter", "config": {"language": "python", "keep": "label[0] == 1"}},
        {"type": "WriteToRecordIO", "config": {"path": "back", "label": "label", "id": "id"}},
    ]
    run(pipeline, example)
    assert np.array_equal(rb.read("back")[0], [[1, 0, 0, -1]])


def test_a_bad_row_fails_the_pipeline_with_its_line(pipeline, example):
    Path("orders.csv").write_text(ORDERS + "D,10001,oops,no\n")
    with pytest.raises(Exception, match='orders.csv:5: column "total": "oops" is not a number'):
        run(pipeline, example)
