"""The wire formats: batches of tensors, Record messages and RecordIO frames."""
