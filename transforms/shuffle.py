"""From what the tasks wrote to the shards, shuffled or in order. Records go through storage."""

import apache_beam as beam

from recordbeam.sharding.arrange import ArrangeStage
from recordbeam.sharding.merge import MergeStage
from recordbeam.transforms.stages import RunStage


class MergeSpills(beam.PTransform):
    """The passes of a large shuffle, as many as `sharding.merge.passes` asks for."""

    def __init__(self, passes: int) -> None:
        super().__init__()
        self._passes = passes

    def expand(self, jobs: beam.PCollection) -> beam.PCollection:
        for number in range(1, self._passes + 1):
            jobs |= f"Pass{number}" >> RunStage(MergeStage(number))
        return jobs


class ArrangeShards(RunStage):
    """Makes each shard that no single file holds yet."""

    def __init__(self) -> None:
        super().__init__(ArrangeStage())
