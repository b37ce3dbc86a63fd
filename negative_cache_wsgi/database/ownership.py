"""Makes a SQLite file, and its folders, for the owner and group of the folder above.

Root often runs a command before the app first starts. SQLite gives its -wal and -shm the file's
mode, and under root its owner too.
"""

import os
import secrets
import stat
from contextlib import suppress
from pathlib import Path


def create_for_folders_owner(file: Path) -> None:
    """Whatever it cannot hand over stays as SQLite would have made it."""
    if file.exists():
        return
    _make_folder(file.parent)
    # Closing a descriptor of the file itself would drop the locks that other threads hold on it.
    draft = file.with_name(f".negative-cache-{secrets.token_hex(8)}")
    with suppress(OSError):
        try:
            _hand_over(draft, os.O_CREAT | os.O_EXCL, stat.S_IRGRP | stat.S_IWGRP)
            os.link(draft, file)
        finally:
            draft.unlink()


def _make_folder(folder: Path) -> None:
    if not folder.exists():
        _make_folder(folder.parent)
        with suppress(FileExistsError):
            folder.mkdir()
            with suppress(OSError):
                _hand_over(folder, 0, stat.S_IRWXG)


def _hand_over(path: Path, flags: int, group_rights: int) -> None:
    if os.name != "posix":
        return
    above = path.parent.stat()
    # By descriptor: the folder's owner could put a link to any file in its place.
    descriptor = os.open(path, flags | os.O_NOFOLLOW, 0o644)
    try:
        # A sticky folder, such as /tmp, is shared by users who must not write each other's files.
        if not above.st_mode & stat.S_ISVTX:
            os.fchown(descriptor, above.st_uid if os.geteuid() == 0 else -1, above.st_gid)
            if above.st_mode & stat.S_IWGRP:
                os.fchmod(descriptor, os.fstat(descriptor).st_mode | group_rights)
    finally:
        os.close(descriptor)
