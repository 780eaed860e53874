"""What the chart's service account may do, and what is said when something is missing."""

import json
import subprocess

from control_plane import ROOT_TOKEN, path
from traffic import start_engine, write_slice


def rights(cluster, token, namespace):
    review = {"spec": {"namespace": namespace}}
    status = cluster.call("POST", "/apis/authorization.k8s.io/v1/selfsubjectrulesreviews", review, token)["status"]
    assert not status["incomplete"]
    return {json.dumps(rule, sort_keys=True) for rule in status["resourceRules"] + status["nonResourceRules"]}


def test_missing_rbac_is_named_and_the_charts_role_grants_only_what_was_missing(cluster, node, launch, binary):
    here, there = cluster.namespace("access"), cluster.namespace("access-engines")
    write_slice(cluster, there, "vllm", {"a": start_engine(launch, binary)[0]})
    groups = [
        {"name": "pool", "namespace": there, "service": "vllm", "port": 8000},
        {"name": "typo", "namespace": there, "service": "vlm"},
        {"name": "web", "namespace": there, "service": "vllm", "port": "web"},
    ]
    values = {"config": {"discovery": {"kubernetes": groups}}}
    cluster.install(here, values | {"rbac": {"create": False}})
    gateway = node.start(here, "gateway")
    gateway.await_log(
        rf"RBAC is missing.* Role in the namespace {there} .*serviceaccount:{here}:inferrail.* cannot list"
    )
    gateway.process.wait_for("its liveness probe", lambda: gateway.passes("livenessProbe"))
    assert not gateway.passes("readinessProbe")
    token = gateway.file("/var/run/secrets/kubernetes.io/serviceaccount/token")
    anybodys = rights(cluster, token, there)

    cluster.install(here, values)
    gateway.await_replicas("pool/a")
    faults = (f"the Service vlm in the namespace {there} is unknown", "has no port web: .* events 5557, http 8000")
    for fault in faults:
        gateway.await_log(fault)
    assert token not in gateway.process.stderr.read_text()

    only = {"apiGroups": ["discovery.k8s.io"], "resources": ["endpointslices"], "verbs": ["list", "watch"]}
    assert rights(cluster, token, there) - anybodys == {json.dumps(only)}
    assert rights(cluster, token, here) == rights(cluster, cluster.token(here, "default"), here) == anybodys
    for method, url in (
        ("GET", path(here, "secrets", "inferrail-admin")),
        ("GET", path(there, "pods")),
        ("GET", path(here, "endpointslices")),
        ("GET", "/apis/discovery.k8s.io/v1/endpointslices"),
        ("DELETE", path(there, "endpointslices", "vllm")),
    ):
        assert cluster.status(method, url, token=token) == 403, url

    # As the chart's notes advise.
    command = node.command(gateway.root, "check", "--config", "/etc/inferrail/inferrail.yaml", "--live")
    report = subprocess.run(command, check=True, text=True, capture_output=True).stdout
    assert "pool/a (" in report
    assert faults[0] in report
    assert "has no port web" in report


def test_a_kubeconfig_serves_outside_a_cluster(cluster, launch, binary, tmp_path):
    there = cluster.namespace("outside")
    write_slice(cluster, there, "vllm", {"a": start_engine(launch, binary)[0]})
    group = {"name": "pool", "namespace": there, "service": "vllm", "port": "http", "kubeconfig": "kubeconfig"}
    config = tmp_path / "inferrail.yaml"
    config.write_text(json.dumps({"discovery": {"kubernetes": [group]}}))

    cluster.kubeconfig(tmp_path / "kubeconfig", "a-token-of-nobody")
    check = subprocess.run([binary, "check", "--config", config, "--live"], check=False, text=True, capture_output=True)
    assert check.returncode == 1
    assert "does not accept the gateway's credentials" in check.stdout

    cluster.kubeconfig(tmp_path / "kubeconfig", ROOT_TOKEN)
    assert '"sim"' in launch.gateway("--config", config).get("/v1/models")
