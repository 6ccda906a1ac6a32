"""The options of a build, as flags, YAML keys and Python keywords alike."""
