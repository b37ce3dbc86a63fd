"""What Linux says about a process."""

from pathlib import Path


def children_of(pid):
    return [int(child) for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


def _status(pid, field):
    return int(Path(f"/proc/{pid}/status").read_text().partition(f"\n{field}:")[2].split()[0])


def resident_mb(pid="self"):
    return _status(pid, "VmRSS") / 1024


def peak_bytes():
    """Unlike getrusage's figure, this one does not start from the parent's."""
    return _status("self", "VmHWM") * 1024


def threads_of(pid="self"):
    return _status(pid, "Threads")
