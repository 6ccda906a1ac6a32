"""Sizes past which input is refused. docs/limits.md lists them for users."""

RECORD_BYTES = 2**29 - 1  # A frame has 29 bits for its length.
LINE_BYTES = 256 * 2**20
COLUMNS = 100_000
TENSOR_SIZE = 2**40  # Positions in one tensor, as its shape declares them.
TENSOR_RANK = 32
CATEGORIES = 20_000_000
CLASSES = 1_000_000  # The most that linear learner takes.
PIXELS = 100_000_000
IMAGE_BYTES = 500_000_000  # An image file. With its labels, it must fit a record.
NESTING = 32
MANIFEST_BYTES = 512 * 2**20
SCHEMA_BYTES = 16 * 2**20
EXPANSION = 20_000  # Decompressed bytes for each stored byte, once past EXPANSION_FLOOR_BYTES.
EXPANSION_FLOOR_BYTES = 2**30
CHANNELS = 64  # That --channel-by may make. Each holds a file open in every worker.

BATCH_BYTES = 4 * 2**20  # No limit on input, but about how much of it a worker holds at a time.
