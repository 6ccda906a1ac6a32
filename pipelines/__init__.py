"""Whole jobs, and setting up their runners. Beam is imported only when a pipeline must run."""

from recordbeam.pipelines.build import build

__all__ = ["build"]
