"""The clients of overload.py. Each keeps to its rate, whatever the server does."""

import asyncio
import contextlib
import json
import time
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field
from pathlib import Path

HOST = "127.0.0.1"
BODY = b"x" * 1000
HEADER = f"POST / HTTP/1.1\r\nHost: {HOST}\r\nContent-Length: {len(BODY)}\r\n\r\n".encode()

# How long a client stays silent in mid-body before it hangs up.
HESITATION_SECONDS = 0.1


@dataclass
class Tally:
    """What became of the whole requests that were sent."""

    seconds: float = 0
    sent: int = 0
    answered: int = 0
    refused: int = 0
    expired: int = 0
    # With another status, or with none.
    broken: int = 0
    hang_ups: int = 0
    refusal_seconds: list[float] = field(default_factory=list)


async def wrk(port: int, rate: float, seconds: int, connections: int) -> Tally:
    script = Path(__file__).with_name("paced.lua")
    options = ["-t1", f"-c{connections}", f"-d{seconds}s", f"--timeout={seconds}s", f"-s{script}"]
    process = await asyncio.create_subprocess_exec(
        "wrk", *options, f"http://{HOST}:{port}/", "--", str(rate), stdout=asyncio.subprocess.PIPE
    )
    report, _ = await process.communicate()
    if process.returncode != 0:
        raise SystemExit(f"wrk failed:\n{report.decode()}")
    return Tally(**json.loads(report.splitlines()[-1]))


async def hang_up(port: int, tally: Tally) -> None:
    _, writer = await asyncio.open_connection(HOST, port)
    with contextlib.closing(writer):
        writer.write(HEADER + BODY[: len(BODY) // 2])
        await asyncio.sleep(HESITATION_SECONDS)
    tally.hang_ups += 1


async def probe(port: int, tally: Tally) -> None:
    """Times a refusal, which wrk cannot: its latencies do not tell one status from another."""
    began = time.perf_counter()
    reader, writer = await asyncio.open_connection(HOST, port)
    with contextlib.closing(writer):
        writer.write(HEADER + BODY)
        status = (await reader.readline()).split()[1:2]
    if status == [b"503"]:
        tally.refusal_seconds.append(time.perf_counter() - began)
    tally.answered += status == [b"200"]


async def repeat(
    client: Callable[[], Coroutine[None, None, None]], rate: float, seconds: int
) -> None:
    began = time.monotonic()
    async with asyncio.TaskGroup() as clients:
        for number in range(round(rate * seconds)):
            await asyncio.sleep(began + number / rate - time.monotonic())
            clients.create_task(client())


async def storm(port: int, rate: float, seconds: int, inside: int) -> Tally:
    """Offers `rate` whole requests a second. A further fifth of all clients hang up in mid-body.

    `inside` is the most requests that the server holds at once.
    """
    own = Tally()
    tally, _, _ = await asyncio.gather(
        wrk(port, rate, seconds, connections=inside + round(rate / 4)),
        repeat(lambda: hang_up(port, own), rate / 4, seconds),
        repeat(lambda: probe(port, own), 20, seconds),
    )
    tally.answered += own.answered
    tally.hang_ups, tally.refusal_seconds = own.hang_ups, own.refusal_seconds
    return tally
