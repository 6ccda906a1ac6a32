"""Records back to CSV, Parquet, LibSVM and NPZ."""
