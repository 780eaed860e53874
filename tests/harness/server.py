"""A running engine or gateway, seen over HTTP."""

import json
from dataclasses import dataclass
from urllib.request import Request, urlopen

import anthropic
import openai
from prometheus_client.parser import text_string_to_metric_families

from harness.process import PATIENCE_SECS, Process


@dataclass(frozen=True)
class Server:
    """Anything that speaks the OpenAI API at url."""

    process: Process
    url: str

    # The SDK's own retries are off in every client: they would hide a failure that the gateway should have absorbed.
    def client(self) -> openai.OpenAI:
        return openai.OpenAI(base_url=f"{self.url}/v1", api_key="unused", max_retries=0, timeout=2 * PATIENCE_SECS)

    def async_client(self) -> openai.AsyncOpenAI:
        return openai.AsyncOpenAI(base_url=f"{self.url}/v1", api_key="unused", max_retries=0, timeout=2 * PATIENCE_SECS)

    def anthropic_client(self) -> anthropic.Anthropic:
        return anthropic.Anthropic(base_url=self.url, api_key="unused", max_retries=0, timeout=2 * PATIENCE_SECS)

    def get(self, path: str) -> str:
        with urlopen(self.url + path, timeout=PATIENCE_SECS) as response:
            return response.read().decode()

    def is_ok(self, path: str) -> bool:
        try:
            self.get(path)
        except OSError:
            return False
        return True


class Engine(Server):
    """vLLM, real or simulated."""

    def metric(self, name: str) -> float:
        """Sums a metric over its labels, as read by Prometheus's own parser. A missing metric is an error."""
        families = text_string_to_metric_families(self.get("/metrics"))
        values = [sample.value for family in families for sample in family.samples if sample.name == name]
        if not values:
            raise KeyError(f"{self.url} publishes no {name}")
        return sum(values)


class Simulator(Engine):
    """`inferrail sim`, with the routes that only it has."""

    def record(self) -> dict[str, int]:
        return json.loads(self.get("/sim/record"))

    def set_fault(self, name: str, on: bool = True) -> None:
        request = Request(f"{self.url}/sim/faults/{name}", method="PUT" if on else "DELETE")
        urlopen(request, timeout=PATIENCE_SECS).close()
