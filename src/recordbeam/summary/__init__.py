"""What a build tells its user: the result and its warnings."""
