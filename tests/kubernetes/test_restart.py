"""The API server's death. It runs last, since the controllers take their time to come back from it."""

from control_plane import path
from traffic import await_requests, received, start_engine, steady_traffic, write_slice


def test_restarting_the_api_server_fails_no_request_and_changes_are_followed_after_it(cluster, node, launch, binary):
    here = cluster.namespace("restart")
    (a, first), (b, second), (c, third) = (start_engine(launch, binary) for _ in range(3))
    write_slice(cluster, here, "one", {"a": a})
    write_slice(cluster, here, "two", {"b": b})
    write_slice(cluster, here, "six", {"a": "fd00::1", "b": "fd00::2"})
    group = {"name": "pool", "service": "vllm", "port": "http", "resync": "24h"}
    cluster.install(here, {"config": {"discovery": {"kubernetes": [group]}}})
    gateway = node.ready(node.start(here, "gateway"))
    gateway.await_replicas("pool/a", "pool/b")

    with steady_traffic(gateway):
        await_requests(first)
        cluster.kill_api_server()
        gateway.await_log("keeping the group's replicas: cannot reach the API server at https://127.0.0.1:6443")
        await_requests(first)
        await_requests(second)
        cluster.start_api_server()

        write_slice(cluster, here, "one", {"a": a, "c": c}, ending="a")
        gateway.await_replicas("pool/b", "pool/c")
        gateway.await_log("the group can be watched again")
        cluster.call("DELETE", path(here, "endpointslices", "two"))
        gateway.await_replicas("pool/c")
        before = received(first), received(second)
        await_requests(third, 10)
        assert (received(first), received(second)) == before

    log = gateway.process.stderr.read_text()
    assert log.count('msg="replica is up"') == 3
    assert all(line.startswith("time=") for line in log.splitlines())
