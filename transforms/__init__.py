"""The Beam transforms of a build, for use in any pipeline."""

from recordbeam.transforms.shards import ConvertToRecords, FrameRecordIO, ParseShards, WriteShards

__all__ = ["ConvertToRecords", "FrameRecordIO", "ParseShards", "WriteShards"]
