"""Speed and memory, beside the peers in the same run. README.md here has the method."""
