"""Showing people what records and datasets hold: inspect, head and report."""
