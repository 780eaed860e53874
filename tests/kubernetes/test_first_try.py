"""The chart with its simulators, whose EndpointSlices are written by Kubernetes's own controller."""

import openai
import pytest
from control_plane import path
from traffic import await_requests, received, steady_traffic

from harness import ALIAS, HELLO
from harness.process import wait_for
from harness.server import Server


def test_pods_that_come_terminate_and_go_are_followed_under_traffic(cluster, node):
    here = cluster.namespace("first-try")
    cluster.install(here, {"simulators": {"enabled": True, "replicaCount": 2}})
    old = node.ready(node.start(here, "simulator"))
    gateway = node.ready(node.start(here, "gateway"))
    client = Server(gateway.process, gateway.url("client")).client()
    gateway.await_replicas(f"sim/{old.name}")

    # With only one engine, this stream is on the pod that is about to terminate. It lasts until the client leaves.
    long = client.chat.completions.create(model=ALIAS, messages=HELLO, max_tokens=30_000, stream=True)
    with long, steady_traffic(gateway):
        new = node.ready(node.start(here, "simulator"))
        await_requests(new.simulator)

        cluster.call("DELETE", old.path)
        gateway.await_replicas(f"sim/{new.name}", leaving=(f"sim/{old.name}",))
        await_requests(new.simulator, 1)  # so that none is on its way to the other
        before = received(old.simulator)
        await_requests(new.simulator, 10)
        assert received(old.simulator) == before
        assert old.simulator.metric("vllm:num_requests_running") == 1
        assert not next(long).choices[0].finish_reason

        long.close()
        gateway.await_replicas(f"sim/{new.name}")
        node.finish(old)
        await_requests(new.simulator)

    metrics = Server(gateway.process, gateway.url("metrics"))
    exact = f'inferrail_index_mode{{mode="exact",rank="0",replica="sim/{new.name}"}} 1'
    gateway.process.wait_for("KV events from the pod's own address", lambda: exact in metrics.get("/metrics"))

    # The client Service and the disruption budget select the gateway, and no simulator.
    def listed() -> list[tuple[str, int]]:
        slices = cluster.select(here, "endpointslices", {"kubernetes.io/service-name": "inferrail"})
        return [(e["targetRef"]["name"], p["port"]) for s in slices for e in s["endpoints"] or [] for p in s["ports"]]

    wait_for("the gateway's endpoint", lambda: listed() == [(gateway.name, 8080)])
    budget = {"currentHealthy": 1, "expectedPods": 1, "disruptionsAllowed": 1}.items()
    wait_for("the budget", lambda: budget <= cluster.get(here, "poddisruptionbudgets", "inferrail")["status"].items())

    cluster.call("PATCH", path(here, "deployments", "inferrail-sim"), {"spec": {"replicas": 0}})
    gateway.await_replicas()
    node.finish(new)
    labels = {"kubernetes.io/service-name": "inferrail-sim"}
    wait_for(
        "an empty slice", lambda: [s["endpoints"] for s in cluster.select(here, "endpointslices", labels)] == [None]
    )
    with client, pytest.raises(openai.InternalServerError, match="503"):
        client.chat.completions.create(model=ALIAS, messages=HELLO)
    assert not gateway.passes("readinessProbe")
    assert gateway.passes("livenessProbe")
    assert gateway.passes("startupProbe")
    assert "is unknown" not in gateway.process.stderr.read_text()
