"""Today's builds give the records that release 0.1.0 gave. pinned_cases.py has the cases."""

import shutil

import pytest

import pinned_cases
import recordbeam as rb
from pinned_cases import CASES, GROWING, PINNED, applies, checksums, pinned, run


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    pinned_cases.write_inputs(folder)
    return folder


@pytest.mark.parametrize("case", CASES)
def test_a_build_gives_the_pinned_records(case, inputs, tmp_path):
    if not applies(case):
        pytest.skip("this Pillow encodes JPEG differently")
    assert run(case, inputs, tmp_path / "out") == pinned(case)


def test_a_dask_cluster_gives_the_pinned_records(inputs, tmp_path):
    distributed = pytest.importorskip("distributed")
    cases = list(filter(applies, CASES))
    with distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as cluster:
        flags = [f"--dask_client_address={cluster.scheduler_address}"]
        found = {
            case: run(case, inputs, tmp_path / case, runner="DaskRunner", beam_options=flags)
            for case in cases
        }
    assert found == {case: pinned(case) for case in cases}


def test_a_released_dataset_keeps_growing(tmp_path):
    """growing/ has two versions, and the cache of a third build that a bad row stopped."""
    out, days = tmp_path / "growing", tmp_path / "days"
    shutil.copytree(PINNED / "growing", out)
    assert list(out.glob("_work/*/*.jsonl"))
    days.mkdir()
    for day in range(2):
        (days / f"{day}.csv").write_bytes(pinned_cases.table(day, rows=20))
    for day, version in [(2, 3), (3, 4)]:
        (days / f"{day}.csv").write_bytes(pinned_cases.table(day, rows=20))
        assert pinned_cases.build(days, out, **GROWING).version == version

    for version in range(1, 5):
        (folder,) = out.glob(f"versions/{version:08}-*")
        assert checksums(folder) == pinned(f"growing-{version}")
    rb.prune(out, keep=1, grace="0")
    assert sum(len(rb.open(out, channel=name)) for name in ("train", "test")) == 80
