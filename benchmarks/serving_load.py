"""Loads `dldp serve` over loopback with Market-1501's crops. The clients share the server's cores."""

import asyncio
import base64
import collections
import contextlib
import itertools
import json
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from commands import command, copy_crops, measure

from dldp_tf import Index
from dldp_tf.cli.command import run
from dldp_tf.settings import Settings, setting

PREDICT = "/v1/models/dldp:predict"


@dataclass(frozen=True)
class Options(Settings):
    data_root: Path = setting(help="The folder that holds Market-1501.")
    soak_minutes: int = setting(0, minimum=0, help="Instead of timing, watch memory under a steady load for this long.")
    soak_rate: int = setting(8, minimum=1, help="Requests a second in that load; a tenth are searches.")


def post(path: str, content: object) -> bytes:
    body = json.dumps(content).encode()
    head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: {len(body)}"
    return f"{head}\r\n\r\n".encode() + body


@contextlib.contextmanager
def server(**flags: object) -> Iterator[int]:
    with subprocess.Popen(command("serve", port=0, **flags), stdout=subprocess.PIPE, text=True) as process:
        try:
            yield int(process.stdout.readline().rpartition(":")[2])
        finally:
            process.terminate()


async def exchange(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, request: bytes) -> tuple[int, bytes]:
    """Bare HTTP, because a client library would take more processor time than the server."""
    writer.write(request)
    head = await reader.readuntil(b"\r\n\r\n")
    return int(head[9:12]), await reader.readexactly(int(re.search(rb"content-length: (\d+)", head)[1]))


async def load(port: int, requests: list[bytes], clients: int, duration: float, period: float = 0) -> dict[int, list]:
    """Each status with its replies' milliseconds. A client sends every `period` seconds, or as fast as it can."""
    waiting, times = itertools.cycle(requests), collections.defaultdict(list)
    end = time.perf_counter() + duration

    async def client() -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        due = time.perf_counter()
        while (started := time.perf_counter()) < end:
            status, _ = await exchange(reader, writer, next(waiting))
            times[status].append(1000 * (time.perf_counter() - started))
            if period or status != 200:
                due += period
                await asyncio.sleep(due - time.perf_counter() if period else 0.2)
        writer.close()

    await asyncio.gather(*(client() for _ in range(clients)))
    return times


async def resident_megabytes(port: int) -> float:
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    _, text = await exchange(reader, writer, b"GET /metrics HTTP/1.1\r\nHost: localhost\r\n\r\n")
    writer.close()
    return float(re.search(rb"\nprocess_resident_memory_bytes (\S+)", text)[1]) / 1e6


def main(options: Options) -> None:
    with tempfile.TemporaryDirectory() as temporary:
        crops, index = copy_crops(options.data_root, 1000, Path(temporary, "crops")), Path(temporary, "index")
        pictures = [{"b64": base64.b64encode(crop.read_bytes()).decode()} for crop in crops]
        predicts = [post(PREDICT, {"instances": [picture]}) for picture in pictures]
        if options.soak_minutes:
            Index(index).add(crops[:200])
            predicts[::10] = [post("/api/search", {"query": [picture]}) for picture in pictures[::10]]
            predicts[1::100] = [post(PREDICT, {"instances": [{"b64": p["b64"][:1200]}]}) for p in pictures[1::100]]
            print("| Minute | Replies by status | Resident MB |\n|---|---|---|")
            with server(index=index) as port:
                for minute in range(1, options.soak_minutes + 1):
                    times = asyncio.run(load(port, predicts, 16, 60, 16 / options.soak_rate))
                    counts = {status: len(replies) for status, replies in times.items()}
                    print(f"| {minute} | {counts} | {asyncio.run(resident_megabytes(port)):.1f} |", flush=True)
            return
        embed = len(crops) / measure("embed", images=crops[0].parent, output=Path(temporary, "all.npz")).seconds
    print("| Load | Status | A second | Median ms | 99th percentile ms |\n|---|---|---|---|---|")
    print(f"| `dldp embed`, {len(crops):,} crops | | {embed:.0f} | | |")
    with server() as port:
        asyncio.run(load(port, predicts, 16, 1))
        for clients, duration in ((1, 3), (16, 8), (256, 3)):
            for status, times in sorted(asyncio.run(load(port, predicts, clients, duration)).items()):
                median, tail = np.percentile(times, [50, 99])
                print(f"| {clients} clients | {status} | {len(times) / duration:.0f} | {median:.1f} | {tail:.1f} |")


if __name__ == "__main__":
    sys.exit(run(main))
