"""Speed and memory, beside the peers in the same run. docs/performance.md has the method."""
