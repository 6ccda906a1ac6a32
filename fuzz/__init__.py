"""Fuzzing of the parsers that this project wrote, with the C extension under ASan and UBSan."""
