"""RecordIO in any Beam pipeline: whole builds, their parts, a sink and a source."""

from recordbeam.transforms.builds import BuildDataset, FinishBuild, StartBuild
from recordbeam.transforms.reading import ReadFromRecordIO
from recordbeam.transforms.shards import ConvertToRecords, FrameRecordIO, ParseShards, WriteShards
from recordbeam.transforms.writing import WriteToRecordIO

__all__ = [
    "BuildDataset",
    "ConvertToRecords",
    "FinishBuild",
    "FrameRecordIO",
    "ParseShards",
    "ReadFromRecordIO",
    "StartBuild",
    "WriteShards",
    "WriteToRecordIO",
]
