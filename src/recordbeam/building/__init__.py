"""The steps of a build, as plain functions. The transforms wire them into a Beam pipeline."""
