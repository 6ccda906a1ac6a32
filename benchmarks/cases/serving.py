"""One raw row to a request, in a process that serves."""

import numpy as np
import pyarrow as pa
from pyarrow import parquet

import recordbeam as rb
from benchmarks.harness import case, require_equal, speedup

CALLS = 100


def one_call(bench, action) -> float:
    action()
    return bench.time(lambda: [action() for _ in range(CALLS)]) / CALLS


def built(bench, table: pa.Table, *options: str):
    parquet.write_table(table, bench.scratch / "rows.parquet")
    bench.build("rows.parquet", "--label", "y", *options, repeat=1)
    return bench.scratch / "out"


@case
def serving_large_state(bench):
    """One row, with a million categories."""
    count = bench.scaled(1_000_000)
    users = [f"user-{number:07}" for number in range(count)]
    table = pa.table({"user": users, "price": np.ones(count), "y": np.ones(count)})
    dataset = built(bench, table, "--one-hot", "user")
    encoder = rb.Encoder(dataset)
    row = {"user": users[count // 2], "price": 2.5}
    keys = rb.read(encoder.encode(row))[0].indices.tolist()
    require_equal("the keys", keys, [count // 2, count + 1])
    yield speedup(
        "One row by Encoder, against rb.encode",
        one_call(bench, lambda: encoder.encode(row)),
        bench.time(lambda: rb.encode(dataset, row)),
        100,
    )


@case
def serving_one_row(bench):
    """One row of five categories and ten scaled numbers."""
    from sklearn.compose import ColumnTransformer
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    random = np.random.default_rng(0)
    texts = {f"c{n}": random.choice(list("abcdefghij"), 1000) for n in range(5)}
    numbers = {f"x{n}": random.normal(n, 2, 1000) for n in range(10)}
    table = pa.table(texts | numbers | {"y": np.ones(1000)})
    encoder = rb.Encoder(built(bench, table, "--one-hot", "c*", "--standardize", "x*"))
    frame = table.drop_columns("y").to_pandas()
    steps = [
        ("texts", OneHotEncoder(handle_unknown="ignore"), list(texts)),
        ("numbers", StandardScaler(), list(numbers)),
    ]
    peer = ColumnTransformer(steps, sparse_threshold=0).fit(frame)
    row = frame[:1]
    ours = rb.read(encoder.encode(row))[0].toarray()
    without_unseen = np.delete(ours, range(10, 55, 11), axis=1)
    require_equal("the row", np.allclose(without_unseen, peer.transform(row), atol=1e-5), True)
    theirs = one_call(bench, lambda: peer.transform(row))
    for kind, given in (("a DataFrame", row), ("a dict", row.iloc[0].to_dict())):
        yield speedup(
            f"One row as {kind}, against ColumnTransformer",
            one_call(bench, lambda given=given: encoder.encode(given)),
            theirs,
            1,
            "the peer takes a DataFrame, and writes no body",
        )
