"""One script runs on real MXNet and on the drop-in, and must see and write the same."""

import json
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

import recordbeam as rb
from pictures import distance, encoded, pixels
from recordbeam.compat import mxnet as drop_in
from recordbeam.wire import mxnet_index

RECORDS = """
import inspect, json, pickle, random, numpy as np
magic, random, seen = bytes.fromhex("0a23d7ce"), random.Random(0), []
pieces = [magic, magic, b"a", b"ab", b"abcd"]
payloads = [b"".join(random.choices(pieces, k=random.randrange(1, 7))) for _ in range(200)]
out = recordio.MXIndexedRecordIO("a.idx", "a.rec", "w")
for key, payload in enumerate(payloads):
    out.write_idx(1000 - key, payload)
    seen.append(out.tell())
out.close()
file = recordio.MXRecordIO("a.rec", "r")
assert list(iter(file.read, None)) == payloads
file.reset()
assert file.read() == payloads[0]
file = pickle.loads(pickle.dumps(recordio.MXIndexedRecordIO("a.idx", "a.rec", "r", key_type=str)))
assert [file.read_idx(key) for key in file.keys[::-1]] == payloads[::-1]
assert file.read() == payloads[1]
seen += [file.keys, file.idx, file.writable, file.is_open, file.idx_path]
for label in (3, 2.5, np.float32(1), [4], [1, 2, 3], np.arange(2)):
    packed = recordio.pack(recordio.IRHeader(9, label, 2**40, 7), b"image")
    header, rest = recordio.unpack(packed)
    seen += [packed.hex(), repr(tuple(header)), rest.hex()]
for name in "MXRecordIO MXIndexedRecordIO IRHeader pack unpack pack_img unpack_img".split():
    found = inspect.signature(getattr(recordio, name)).parameters.values()
    seen.append([(own.name, repr(own.default)) for own in found])
print(json.dumps(seen))
"""
IMAGES = """
import glob, numpy as np
header, found = recordio.IRHeader(0, 1, 2, 0), {}
for path in glob.glob("../*.image"):
    for flag in (-1, 0, 1):
        packed = recordio.pack(header, open(path, "rb").read())
        found[f"{path[3:]} {flag}"] = recordio.unpack_img(packed, flag)[1]
for name in ("rgb.image 1", "rgb.image 0", "alpha.image -1"):
    for format, quality in ((".jpg", 95), (".png", 3)):
        packed = recordio.pack_img(header, found[name], quality, format)
        found[f"{name} {format}"] = recordio.unpack_img(packed)[1]
np.savez("found", **found)
"""


def on_both(mxnet, tmp_path, script):
    for name in ("theirs", "ours"):
        (tmp_path / name).mkdir()
    command = [sys.executable, "-c", f"from recordbeam.compat import mxnet as recordio\n{script}"]
    ours = subprocess.check_output(command, cwd=tmp_path / "ours", text=True)
    return ours, mxnet(f"from mxnet import recordio\n{script}", cwd=tmp_path / "theirs")


def test_records_and_signatures(mxnet, tmp_path):
    ours, theirs = on_both(mxnet, tmp_path, RECORDS)
    assert json.loads(ours) == json.loads(theirs)
    for name in ("a.rec", "a.idx"):
        assert (tmp_path / "ours" / name).read_bytes() == (tmp_path / "theirs" / name).read_bytes()


def test_pixels_and_their_channel_order(mxnet, tmp_path):
    image, exif = Image.fromarray(pixels(1)), Image.Exif()
    exif[0x0112] = 6
    for name, data in {
        "rgb": encoded(image, "PNG"),
        "jpeg": encoded(image),
        "turned": encoded(image, exif=exif),
        "gray": encoded(image.convert("L")),
        "palette": encoded(image.convert("P"), "PNG"),
        "alpha": encoded(np.dstack([image, pixels(2)[..., 0]]), "PNG"),
    }.items():
        (tmp_path / f"{name}.image").write_bytes(data)
    on_both(mxnet, tmp_path, IMAGES)
    ours, theirs = (np.load(tmp_path / name / "found.npz") for name in ("ours", "theirs"))
    assert len(theirs) == 24
    for name, expected in theirs.items():
        assert ours[name].dtype == expected.dtype and distance(ours[name], expected) < 1, name


@pytest.fixture(params=["local", "memory"])
def paths(request, tmp_path):
    stem = tmp_path / "a" if request.param == "local" else f"memory://{tmp_path.name}/a"
    with drop_in.MXIndexedRecordIO(f"{stem}.idx", f"{stem}.rec", "w") as out:
        for key in range(100):
            out.write_idx(key, b"%04d" % key * 3)
    return f"{stem}.idx", f"{stem}.rec"


def test_threads_share_a_reader(paths):
    file = pickle.loads(pickle.dumps(drop_in.MXIndexedRecordIO(*paths, "r")))
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(file.read_idx, range(100))) == [b"%04d" % n * 3 for n in range(100)]


@pytest.mark.parametrize("size", [42, 50, 59])
def test_a_cut_file_is_an_error_and_not_its_end(tmp_path, size):
    with drop_in.MXRecordIO(path := tmp_path / "a.rec", "w") as out:
        for _ in range(3):
            out.write(b"12345678901")
    path.write_bytes(path.read_bytes()[:size])
    with pytest.raises(rb.DataError, match=r"a\.rec.*record 3.*offset 40.*cut short"):
        list(iter(drop_in.MXRecordIO(path, "r").read, None))


def test_the_corpus_index(corpus):
    data = (corpus / "mxnet/dali_train.idx").read_bytes()
    keys, offsets = mxnet_index.parse(data, "train.idx", "train.rec", 2**30)
    assert sorted(map(int, keys)) == list(range(47)) and offsets.sum() == 250985284
