"""A stand-in for a Signal K server, which discards every delta. It prints its loopback port.

python benchmarks/signalk_sink.py
"""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

lazy from websockets.exceptions import ConnectionClosed
lazy from websockets.sync.server import serve


@contextmanager
def run_signalk_sink() -> Iterator[int]:
    """Run this module in another process, and yield its port."""
    with subprocess.Popen([sys.executable, "-P", __file__], stdout=subprocess.PIPE) as process:
        try:
            yield int(process.stdout.readline())
        finally:
            process.kill()


def discard_deltas(connection) -> None:
    connection.send('{"name": "benchmark"}')
    with suppress(ConnectionClosed):
        for _ in connection:
            pass


if __name__ == "__main__":
    with serve(discard_deltas, "127.0.0.1", 0) as server:
        print(server.socket.getsockname()[1], flush=True)
        server.serve_forever()
