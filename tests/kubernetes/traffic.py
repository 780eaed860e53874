"""Requests that must all succeed, and engines that are listed by hand."""

import itertools
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from control_plane import ControlPlane, path
from node import Pod, new_address

from harness import ALIAS
from harness.launcher import Launcher
from harness.server import Server, Simulator

PAUSE_SECS = 0.02
MOST_REQUESTS = 10_000


@contextmanager
def steady_traffic(gateway: Pod) -> Iterator[None]:
    """Sends new prompts, every other one streamed, until the with block ends. It then raises the first failure."""
    ending = threading.Event()

    def send() -> None:
        with Server(gateway.process, gateway.url("client")).client() as client:
            for n in itertools.takewhile(lambda _: not ending.wait(PAUSE_SECS), range(MOST_REQUESTS)):
                answer = client.completions.create(model=ALIAS, prompt=f"{n} sheep", max_tokens=2, stream=n % 2 == 0)
                assert (list(answer)[-1] if n % 2 == 0 else answer).choices[0].finish_reason == "length"

    with ThreadPoolExecutor(1) as pool:
        sending = pool.submit(send)
        try:
            yield
        finally:
            ending.set()
            sending.result()


def received(engine: Simulator) -> int:
    return engine.record()["received"]


def await_requests(engine: Simulator, more: int = 5) -> None:
    enough = received(engine) + more
    engine.process.wait_for(f"{more} more requests", lambda: received(engine) >= enough)


def start_engine(launch: Launcher, binary: str, *flags: str) -> tuple[str, Simulator]:
    """Returns an engine on port 8000, and its address."""
    address = new_address()
    process = launch.process(binary, "sim", f"--host={address}", f"--served-model-name={ALIAS}", *flags)
    engine = Simulator(process, f"http://{address}:8000")
    process.wait_for("/health", lambda: engine.is_ok("/health"))
    return address, engine


def write_slice(cluster: ControlPlane, namespace: str, name: str, pods: dict[str, str], ending: str = "") -> None:
    """Makes or replaces a slice of the Service `vllm`, from the address of each pod. One may be terminating."""
    body = {
        "metadata": {"name": name, "labels": {"kubernetes.io/service-name": "vllm"}},
        "addressType": "IPv6" if any(":" in address for address in pods.values()) else "IPv4",
        "ports": [{"name": "http", "port": 8000}, {"name": "events", "port": 5557}],
        "endpoints": [
            {
                "addresses": [address],
                "conditions": {"ready": pod != ending, "serving": True, "terminating": pod == ending},
                "targetRef": {"kind": "Pod", "name": pod, "uid": pod},
            }
            for pod, address in pods.items()
        ],
    }
    if cluster.status("PUT", path(namespace, "endpointslices", name), body) != 200:
        cluster.call("POST", path(namespace, "endpointslices"), body)
