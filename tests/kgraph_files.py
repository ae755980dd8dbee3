"""KGraph has no package, so its files are written here, to the layout in its source."""

import struct


def kgraph_bytes(rows, walked=4, flags=0, version=2):
    data = b"KNNGRAPH" + struct.pack("<3I", version, flags, len(rows))
    for row in rows:
        data += struct.pack("<2I", walked, len(row))
        for one in row:
            data += (
                struct.pack("<I", one) if flags else struct.pack("<If?3s", one, 1.5, True, b"pad")
            )
    return data
