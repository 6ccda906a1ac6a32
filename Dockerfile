# A Beam worker with recordbeam installed, for Dataflow and Flink. See docs/runners.md.
# Both versions must be the launcher's.
ARG PYTHON_VERSION=3.11
ARG BEAM_VERSION=2.78.0
FROM apache/beam_python${PYTHON_VERSION}_sdk:${BEAM_VERSION}

ARG BEAM_VERSION
ARG EXTRAS=s3,gcp,azure
COPY pyproject.toml setup.py MANIFEST.in README.md LICENSE /tmp/recordbeam/
COPY src /tmp/recordbeam/src
COPY transforms /tmp/recordbeam/transforms
COPY pipelines /tmp/recordbeam/pipelines
COPY proto /tmp/recordbeam/proto

# The import fails the image if the C extension was not built.
RUN pip install --no-cache-dir "/tmp/recordbeam[${EXTRAS}]" "apache-beam==${BEAM_VERSION}" \
    && rm -rf /tmp/recordbeam \
    && python -c "import recordbeam.native._loops"
