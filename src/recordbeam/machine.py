"""This process's cores and memory."""

import os

import numpy as np


def keep_freed_pages() -> None:
    """Once a block this large is freed, glibc keeps the pages of smaller ones for reuse.

    Otherwise it hands them back after each batch, and faulting them in again takes up to a third
    of the time.
    """
    np.empty(2**24, np.uint8)


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
