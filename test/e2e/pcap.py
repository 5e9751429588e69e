# SPDX-License-Identifier: BSD-3-Clause
"""Just enough of the classic capture file format."""

import itertools
import random
import struct

FILE_HEADER = struct.Struct("=IHHiIII")
RECORD_HEADER = struct.Struct("=IIII")
MICROSECONDS = 0xA1B2C3D4
NANOSECONDS = 0xA1B23C4D
ETHERNET = 1

SHORTEST = 14
LONGEST = 9018


def write(path, frames):
    with open(path, "wb") as file:
        file.write(FILE_HEADER.pack(MICROSECONDS, 2, 4, 0, 0, 65535, ETHERNET))
        for frame in frames:
            file.write(RECORD_HEADER.pack(0, 0, len(frame), len(frame)) + frame)
    path.chmod(0o644)
    return path


def read(path):
    with open(path, "rb") as file:
        assert FILE_HEADER.unpack(file.read(FILE_HEADER.size))[0] in (MICROSECONDS, NANOSECONDS)
        while header := file.read(RECORD_HEADER.size):
            _, _, captured, length = RECORD_HEADER.unpack(header)
            frame = file.read(captured)
            assert len(frame) == length, "a frame was cut short"
            yield frame


def file_size(frames):
    return FILE_HEADER.size + sum(RECORD_HEADER.size + len(frame) for frame in frames)


def numbered(lengths):
    """Frames of noise that each begin with their position."""
    generator = random.Random(1)
    noise = generator.randbytes(1 << 20)
    for number, length in enumerate(lengths):
        start = generator.randrange(len(noise) - length)
        yield (struct.pack("<I", number) + noise[start:start + length])[:length]


def mixed(count, longest=LONGEST):
    """Both extremes, every length between if count allows, and runs of tiny and large frames."""
    generator = random.Random(2)
    lengths = [SHORTEST, longest]
    every_length = range(SHORTEST, longest + 1)
    if count > 2 * len(every_length):
        lengths += generator.sample(every_length, len(every_length))
    while len(lengths) < count:
        limit = generator.choices((128, 512, 1518, longest), (3, 2, 4, 1))[0]
        lengths += (generator.randint(SHORTEST, min(limit, longest))
                    for _ in range(generator.randint(1, 50)))
    return numbered(lengths[:count])


def assert_same(expected_path, actual_path):
    pairs = itertools.zip_longest(read(expected_path), read(actual_path))
    for number, (expected, actual) in enumerate(pairs):
        if expected != actual:
            lengths = ["no" if frame is None else len(frame) for frame in (expected, actual)]
            raise AssertionError(f"frame {number} differs: {lengths[0]} bytes in, {lengths[1]} out")
