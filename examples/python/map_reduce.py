"""Counts the words in Python's own standard library, by a map, a shuffle and a reduce."""

from __future__ import annotations

import re
import sysconfig
import zlib
from collections import Counter
from pathlib import Path

import covey

MAPPERS = 8
REDUCERS = 4


def count_words(files: list[Path]) -> Counter[str]:
    text = "\n".join(file.read_text(errors="replace") for file in files)
    return Counter(re.findall(r"[a-z]+", text.lower()))


@covey.remote(num_returns=REDUCERS)
def map_files(files: list[Path]) -> list[Counter[str]]:
    """One result for each reducer, which gets the same words from every mapper."""
    shares: list[Counter[str]] = [Counter() for _ in range(REDUCERS)]
    for word, count in count_words(files).items():
        shares[zlib.crc32(word.encode()) % REDUCERS][word] = count
    return shares


@covey.remote
def reduce_shares(*shares: Counter[str]) -> Counter[str]:
    return sum(shares, Counter())


def main() -> None:
    files = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    mapped = [map_files.remote(files[start::MAPPERS]) for start in range(MAPPERS)]
    reduced = [reduce_shares.remote(*shares) for shares in zip(*mapped, strict=True)]
    counts = sum(covey.get(reduced), Counter[str]())

    print(f"{counts.total():,} words in {len(files)} files")
    for word, count in counts.most_common(5):
        print(f"{count:8,} {word}")
    assert counts == count_words(files)


if __name__ == "__main__":
    main()
