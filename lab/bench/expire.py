"""expire.py SECONDS DIRECTORY: does what the kernel's flusher does at that dirty_expire_centisecs."""

import ctypes
import os
import sys
import time
from pathlib import Path

SYNC_FILE_RANGE_WRITE = 2


def main() -> None:
    libc = ctypes.CDLL(None)
    libc.sync_file_range.argtypes = [ctypes.c_int, ctypes.c_int64, ctypes.c_int64, ctypes.c_uint]
    period, began = float(sys.argv[1]), time.monotonic()
    while True:
        time.sleep(period - (time.monotonic() - began) % period)
        for path in Path(sys.argv[2]).glob("*/[0-9]*"):
            fd = os.open(path, os.O_RDONLY)
            libc.sync_file_range(fd, 0, 0, SYNC_FILE_RANGE_WRITE)
            os.close(fd)


if __name__ == "__main__":
    main()
