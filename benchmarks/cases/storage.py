"""Requests to an object store, counted at moto's S3 server on loopback."""

import collections
import contextlib
import io
import logging
import os
import threading
from unittest import mock

import numpy as np

import recordbeam as rb
from benchmarks.harness import Figure, case, require_equal

ROWS = 1000  # In each file, and so in each shard.
DUMMY = {
    "AWS_ACCESS_KEY_ID": "testing",
    "AWS_SECRET_ACCESS_KEY": "testing",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
}


@contextlib.contextmanager
def counting_s3():
    """The endpoint, and its requests by kind."""
    from moto.server import create_backend_app
    from werkzeug.serving import make_server

    moto, counts = create_backend_app("s3"), collections.Counter()
    lock = threading.Lock()

    def serve(environ, respond):
        kind = "COPY" if "HTTP_X_AMZ_COPY_SOURCE" in environ else environ["REQUEST_METHOD"]
        with lock:
            counts["LIST" if "list-type" in environ["QUERY_STRING"] else kind] += 1
        return moto(environ, respond)

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = make_server("127.0.0.1", 0, serve, threaded=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    try:
        with mock.patch.dict(os.environ, DUMMY):
            yield f"http://127.0.0.1:{server.port}", counts
    finally:
        server.shutdown()


@case
def requests(bench):
    """Storage requests of a build from S3 to S3, with one small CSV file for each shard."""
    import boto3

    with counting_s3() as (endpoint, counts):
        client = boto3.client("s3", endpoint_url=endpoint)
        storage = {"storage_options": {"s3": {"endpoint_url": endpoint}}}

        def counted(name, shards, **options):
            options |= {"label": "y", "shard_size": ROWS * 48, "quiet": True}
            client.create_bucket(Bucket=(bucket := f"{name}-{shards}"))
            for file in range(shards):
                text = "y,x\n" + "".join(f"{file * ROWS + n},1\n" for n in range(ROWS))
                client.put_object(Bucket=bucket, Key=f"in/{file:03}.csv", Body=text.encode())
            counts.clear()
            paths = f"s3://{bucket}/in", f"s3://{bucket}/out"
            result = rb.build(*paths, **options, **storage)
            made = counts.copy()
            require_equal("the shards", result.channels["train"].shards, shards)
            labels = sorted(rb.read(paths[1], **storage)[1])
            require_equal("each row once", labels == list(range(shards * ROWS)), True)
            return made

        few, many = counted("plain", 32), counted("plain", 64)
        kinds = sorted((many - few).items())
        each = (many.total() - few.total()) / 32
        note = ", ".join(f"{count / 32:.3g} {kind}" for kind, count in kinds)
        yield Figure("For each further shard", each, "requests", note=note)
        yield Figure("For the build itself", few.total() - 32 * each, "requests")
        for shards in (8, 16):
            total = counted("shuffled", shards, shuffle=True).total()
            name = f"For each of {shards} shuffled shards"
            yield Figure(name, total / shards, "requests", note="every shard reads every spill")


@case
def full_shards(bench):
    """Storage requests of a build from S3 to S3, with shards of the default size."""
    import boto3

    rows = bench.scaled(30_000)  # Of 4 kB each, so a file nearly fills a shard.
    with counting_s3() as (endpoint, counts):
        client = boto3.client("s3", endpoint_url=endpoint)
        storage = {"s3": {"endpoint_url": endpoint}}

        def counted(files):
            client.create_bucket(Bucket=(bucket := f"full-{files}"))
            for file in range(files):
                np.save(body := io.BytesIO(), np.full((rows, 1000), file, np.float32))
                client.put_object(Bucket=bucket, Key=f"in/{file}.npy", Body=body.getvalue())
            counts.clear()
            paths = f"s3://{bucket}/in", f"s3://{bucket}/out"
            size = bench.scaled(128_000_000)
            options = {"no_label": True, "shard_size": size, "quiet": True}
            result = rb.build(*paths, **options, storage_options=storage)
            require_equal("the shards", result.channels["train"].shards, files)
            return counts.copy()

        few, many = counted(2), counted(4)
        note = ", ".join(f"{count / 2:.3g} {kind}" for kind, count in sorted((many - few).items()))
        each = (many.total() - few.total()) / 2
        yield Figure("For each further shard of 120 MB", each, "requests", note=note)
