"""The reader's program. It takes any arguments, and its metrics depend on them."""

import sys
import zlib

score = zlib.crc32(" ".join(sys.argv).encode()) % 90 / 100
for epoch in (1, 2, 3):
    print(f"epoch={epoch} accuracy={score * epoch / 3:.3f} loss={1 - score * epoch / 3:.3f}")
