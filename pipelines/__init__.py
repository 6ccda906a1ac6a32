"""Whole jobs, and setting up their runners. Beam is imported only when a pipeline must run."""

from recordbeam.pipelines.launch import build

__all__ = ["build"]
