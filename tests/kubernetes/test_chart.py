"""The chart's secrets, upgrades and refusals, and the files beside it."""

import hashlib
import json
import re
import ssl
import subprocess
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import pytest
from control_plane import CHART
from traffic import start_engine, write_slice

from harness import ALIAS, HELLO
from harness.process import PATIENCE_SECS, wait_for
from harness.server import Server

EXAMPLES = CHART.parent / "examples"


def define_service_monitors(cluster):
    """A stand-in for the Prometheus Operator's definition, which checks no field."""
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    spec = {
        "group": "monitoring.coreos.com",
        "scope": "Namespaced",
        "names": {"kind": "ServiceMonitor", "plural": "servicemonitors"},
        "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
    }
    definition = {"metadata": {"name": "servicemonitors.monitoring.coreos.com"}, "spec": spec}
    cluster.call("POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", definition)
    wait_for("the definition", lambda: cluster.status("GET", "/apis/monitoring.coreos.com/v1") == 200)


def chat_status(gateway, tls, key):
    body = json.dumps({"model": ALIAS, "messages": HELLO, "max_tokens": 1}).encode()
    headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}
    request = Request(gateway.url("client", "https") + "/v1/chat/completions", body, headers)
    try:
        urlopen(request, timeout=PATIENCE_SECS, context=tls).close()
    except HTTPError as error:
        return error.code
    return 200


def test_the_production_example_with_every_secret_and_its_upgrades(cluster, node, launch, binary):
    here, there = cluster.namespace("production"), cluster.namespace("inference")
    define_service_monitors(cluster)
    address, _ = start_engine(launch, binary, "--api-key=the-engines-key")
    write_slice(cluster, there, "vllm", {"a": address})
    cert, key = cluster.cert.read_text(), cluster.key.read_text()
    cluster.create(here, "secrets", "inferrail-tls", stringData={"tls.crt": cert, "tls.key": key, "ca.crt": cert})
    cluster.create(here, "secrets", "vllm-key", stringData={"key": "the-engines-key"})
    cluster.create(here, "secrets", "valkey", stringData={"password": "the-stores-password"})

    def install(tenants_key, **config):
        config["tenants"] = [{"name": "t", "keys_sha256": [hashlib.sha256(tenants_key.encode()).hexdigest()]}]
        config["cluster"] = {"redis_url": "redis://127.0.0.1:1"}  # the gateway goes on without its store
        secrets = {"tls": {"clientCA": True}, "engineTLS": {"name": "inferrail-tls", "clientCert": True}}
        values = {"config": config, "secrets": secrets, "drain": {"delaySeconds": 11, "timeoutSeconds": 3600}}
        cluster.install(here, values, f"--values={EXAMPLES / 'production.yaml'}")
        return cluster.get(here, "deployments", "inferrail")["spec"]["template"]

    template = install("first")
    gateway = node.ready(node.start(here, "gateway"))
    assert gateway.passes("livenessProbe")
    assert gateway.passes("startupProbe")
    assert chat_status(gateway, cluster.tls, "second") == 401
    assert chat_status(gateway, ssl.create_default_context(cafile=cluster.cert), "first") != 200
    assert chat_status(gateway, cluster.tls, "first") == 200

    running = gateway.admin("/admin/config")["config"]
    assert (running["server"]["drain_delay"], running["server"]["shutdown_timeout"]) == ("11s", "1h0m0s")
    assert template["spec"]["terminationGracePeriodSeconds"] > 11 + 3600
    for section, name, text in (
        ("cluster", "redis_password_file", "the-stores-password"),
        ("upstream", "key_file", key),
    ):
        assert gateway.file(running[section][name].removeprefix(str(gateway.root))) == text

    # The ServiceMonitor leads to a page that needs no token, and has the series that the autoscaler asks for.
    monitor = cluster.get(here, "servicemonitors", "inferrail")["spec"]
    (service,) = cluster.select(here, "services", monitor["selector"]["matchLabels"])
    assert service["metadata"]["labels"][monitor["jobLabel"]] == "inferrail"
    assert service["spec"]["selector"].items() <= gateway.manifest["metadata"]["labels"].items()
    (port,) = (p["targetPort"] for p in service["spec"]["ports"] if p["name"] == monitor["endpoints"][0]["port"])
    series = re.search(r"query: .*?(inferrail_\w+\{model=)", (EXAMPLES / "autoscale.yaml").read_text())[1]
    assert f'\n{series}"{ALIAS}"}} ' in Server(gateway.process, gateway.url(port)).get("/metrics")
    assert not Server(gateway.process, gateway.url("admin")).is_ok("/admin/replicas")

    # A change that the gateway can take up leaves its pods alone, and its admin token.
    token = gateway.file("/etc/inferrail/admin.token")
    assert install("second") == template
    node.mount(gateway.manifest, gateway.root)
    assert gateway.file("/etc/inferrail/admin.token") == token
    gateway.process.wait_for("the tenant's new key", lambda: chat_status(gateway, cluster.tls, "second") == 200)
    assert install("second", index={"kv_events": False}) != template


SIMULATORS = {"simulators": {"enabled": True}}


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({}, "there is no engine to route to"),
        (SIMULATORS | {"replicas": 2}, "'replicas' not allowed"),
        (SIMULATORS | {"drain": {"delaySeconds": "7s"}}, "/drain/delaySeconds"),
        (SIMULATORS | {"config": {"server": {"shutdown_timeout": "1h"}}}, "use drain.timeoutSeconds"),
        (SIMULATORS | {"secrets": {"tls": {"clientCA": True}}}, "set secrets.tls.name"),
        (SIMULATORS | {"serviceAccount": {"create": False}}, "set serviceAccount.name"),
        ({"config": {"discovery": {"kubernetes": [{"name": "a"}]}}}, "missing property 'service'"),
    ],
)
def test_bad_values_are_refused_by_name(cluster, values, words):
    done = cluster.helm("template", values=values)
    assert done.returncode != 0
    assert words in done.stderr


def test_a_gateway_without_kubernetes_groups_gets_no_role_and_no_token(cluster):
    done = cluster.helm("template", values={"config": {"replicas": [{"url": "http://vllm:8000"}]}})
    assert "kind: Deployment" in done.stdout
    assert "kind: Role" not in done.stdout
    assert set(re.findall(r"automountServiceAccountToken: (\w+)", done.stdout)) == {"false"}


def test_the_dockerfiles_flags_stamp_the_version(binary):
    assert " v0-for-the-test " in subprocess.run([binary, "version"], check=True, text=True, capture_output=True).stdout
