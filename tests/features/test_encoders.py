"""Multi-hot, ordinal and min-max equal scikit-learn's, and an id may have several columns."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn.preprocessing import MinMaxScaler, MultiLabelBinarizer, OrdinalEncoder

import recordbeam as rb
from loading import build, dense, load, rows_of, saved
from recordbeam.features.ids import split_ids

pytestmark = pytest.mark.filterwarnings("ignore::recordbeam.RecordbeamWarning")

GENRES = [["War", "Drama"], [], ["Drama"], ["Comedy", "War", "Comedy"], ["War", "Drama"]]


@pytest.mark.parametrize("form", ["text", "commas", "jsonl", "parquet", "dictionary"])
def test_multi_hot_takes_text_and_lists(tmp_path, form):
    texts = [" | ".join(own) for own in GENRES]
    frame = pd.DataFrame({"genres": texts, "y": range(5)})
    path, options = tmp_path / "a.parquet", {}
    if form == "text":
        path = saved(tmp_path / "a.csv", frame.to_csv(index=False))
    elif form == "commas":
        path = saved(
            tmp_path / "a.csv",
            frame.assign(genres=[",".join(g) for g in GENRES]).to_csv(index=False),
        )
        options = {"list_separator": "comma"}
    elif form == "jsonl":
        lines = frame.assign(genres=GENRES).to_json(orient="records", lines=True)
        path = saved(tmp_path / "a.jsonl", lines)
    elif form == "parquet":
        pq.write_table(pa.table({"genres": GENRES, "y": range(5)}), path)
    else:
        coded = pa.array([text or None for text in texts]).dictionary_encode()
        pq.write_table(pa.table({"genres": coded, "y": range(5)}), path)
    x, _ = load(path, label="y", multi_hot="genres", **options)
    assert x[:, :-1].tolist() == MultiLabelBinarizer().fit_transform(GENRES).tolist()
    assert not x[:, -1].any()


@pytest.mark.parametrize("name", ["a.jsonl", "a.parquet"])
def test_multi_hot_takes_lists_of_numbers(tmp_path, name):
    rows = [{"tags": [10, 9], "y": 0}, {"tags": [9], "y": 1}, {"tags": [100, 9], "y": 1}]
    saved(tmp_path / "a.jsonl", "".join(json.dumps(row) + "\n" for row in rows))
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "a.parquet")
    x, _ = load(tmp_path / name, label="y", multi_hot="tags")
    assert x.tolist() == [[1, 1, 0, 0], [1, 0, 0, 0], [1, 0, 1, 0]]


def test_lists_are_not_taken_for_their_spelling(tmp_path):
    path = saved(tmp_path / "a.jsonl", '{"t": ["aa", "bb"], "o": [{"a": 1}], "y": 1}\n')
    with pytest.raises(rb.DataError, match='"t" .* Encode it with --multi-hot'):
        load(path, label="y", tokens="t", drop="o")
    with pytest.raises(rb.DataError, match='"o" .* Leave it out with --drop'):
        load(path, label="y", multi_hot="t,o")


def test_multi_hot_counts_rows_for_min_count_and_fills_empty_lists(tmp_path):
    path = saved(tmp_path / "a.csv", "g,y\na|a|b,0\nb|c,1\n|,0\n,1\n")
    x, _ = load(path, label="y", multi_hot="g", min_count=2, fill="g=none")
    assert x.tolist() == [[1, 0, 1], [1, 0, 1], [0, 1, 0], [0, 1, 0]]


def test_ordinal_and_min_max_are_fitted_on_the_training_rows(tmp_path):
    random = np.random.default_rng(5)
    frame = pd.DataFrame(
        {
            "row": range(300),
            "word": [f"w{n:x}" for n in random.zipf(1.4, 300)],
            "size": random.choice([1.5, 10.25, 9.5, np.nan], 300),
            "a": np.where(random.random(300) < 0.1, np.nan, random.normal(size=300).round(5)),
            "same": 7,
        }
    )
    frame.to_csv(tmp_path / "a.csv", index=False)
    options = {"ordinal": "word,size", "min_max": "a,same", "dtype": "float64", "task_size": 2000}
    build(tmp_path / "a.csv", tmp_path / "out", label="row", split="train=.6,test=.4", **options)
    found = {name: rb.read(tmp_path / "out", channel=name) for name in ("train", "test")}
    train = frame.iloc[found["train"][1].astype(int)]
    codes = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
    codes.fit(train[["word", "size"]])
    scaler = MinMaxScaler().fit(train[["a", "same"]])
    for x, y in found.values():
        part = frame.iloc[y.astype(int)]
        ordinal = codes.transform(part[["word", "size"]])
        ordinal[ordinal == -1] = train.word.nunique()
        np.testing.assert_array_equal(
            x, np.hstack([ordinal, scaler.transform(part[["a", "same"]])])
        )
    assert train.word.nunique() in found["test"][0][:, 0]

    request = rb.encode(
        tmp_path / "out", {"word": "new", "size": 9.5, "a": train.a.max(), "same": 8}
    )
    np.testing.assert_allclose(dense(rb.read(request)[0]), [[train.word.nunique(), 1, 1, 1]])


def test_min_max_comes_after_the_other_steps(tmp_path):
    path = saved(tmp_path / "a.csv", "a,y\n0,0\n,0\n8,1\n1000,1\n")
    x, _ = load(path, label="y", fill="a=mean", clip="a=:80", log1p="a", min_max="a")
    np.testing.assert_allclose(x[:, 0], [0, 1, 0.5, 1])


def test_an_id_of_several_columns_comes_apart_again(tmp_path):
    states, counties = ["A|B", "A", "100%7C"], ["C", "B|C", "007"]
    frame = pd.DataFrame({"state": states, "county": counties, "x": [1, 2, 3]})
    frame.to_csv(tmp_path / "a.csv", index=False)
    rows = rows_of(tmp_path / "a.csv", no_label=True, id="state,county")
    uids = [uid.decode() for uid in rows.uids]
    assert (len(set(uids)), rows.features["values"].size) == (3, 1)
    parts = split_ids(pa.array(uids), ["state", "county"])
    assert {name: own.to_pylist() for name, own in parts.items()} == {
        "state": states,
        "county": counties,
    }
    with pytest.raises(rb.DataError, match=':2: column "county": is missing'):
        rows_of(saved(tmp_path / "b.csv", "state,county,x\nA,,1\n"), no_label=True, id="0:2")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ordinal": "c", "min_max": "c"}, "cannot take --min-max"),
        ({"ordinal": "c", "one_hot": "c"}, "cannot take --ordinal"),
        ({"drop": "c", "min_max": "a", "standardize": "a"}, "both --standardize and --min-max"),
        ({"one_hot": "c", "tf_idf": True}, "--tf-idf needs --words"),
        ({"words": "c", "tf_idf": True, "dtype": "int32"}, "gives fractions"),
        ({"tokens": "c", "tensor": "x=a,c"}, "a tensor by themselves"),
    ],
)
def test_encoders_that_do_not_go_together_are_explained(tmp_path, options, message):
    with pytest.raises(rb.UsageError, match=message):
        load(saved(tmp_path / "a.csv", "a,c,y\n1,one,0\n"), label="y", **options)
