"""curl and the OpenAI SDK over TLS, with certificates that OpenSSL made."""

import json
import ssl
import subprocess
from pathlib import Path

import openai
import pytest

from harness import HELLO, SIM_MODEL
from harness.launcher import FREE_PORTS
from harness.process import PATIENCE_SECS

CHAT = {"model": SIM_MODEL, "messages": HELLO, "max_tokens": 4}
EC_KEY = ("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1")


def issue(folder: Path, name: str, *flags: str) -> None:
    files = ("-keyout", f"{name}.key", "-out", f"{name}.crt")
    command = ["openssl", "req", "-x509", "-noenc", "-days", "2", "-subj", f"/CN={name}", *files, *flags]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)


@pytest.fixture(scope="module")
def folder(tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("certificates")
    signed = ("-CA", "ca.crt", "-CAkey", "ca.key", "-addext", "basicConstraints=CA:FALSE")
    issue(folder, "ca", *EC_KEY, "-addext", "keyUsage=keyCertSign")
    issue(folder, "gateway", "-newkey", "rsa:2048", *signed, "-addext", "subjectAltName=IP:127.0.0.1")
    issue(folder, "client", *EC_KEY, *signed, "-addext", "extendedKeyUsage=clientAuth")
    return folder


def write_config(folder: Path, name: str, engine_url: str, key_file: str) -> Path:
    tls = {"cert_file": "gateway.crt", "key_file": key_file, "client_ca_file": "ca.crt"}
    (folder / name).write_text(json.dumps({"server": {"tls": tls}, "replicas": [{"url": engine_url}]}))
    return folder / name


def curl(folder: Path, *args: str) -> tuple[str, str]:
    """Returns the body, and then the protocol and status."""
    command = ["curl", "-sS", "--cacert", "ca.crt", "-w", "\n%{http_version} %{http_code}", *args]
    done = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, text=True, timeout=PATIENCE_SECS, check=True)
    body, _, outcome = done.stdout.rpartition("\n")
    return body, outcome


@pytest.fixture(scope="module")
def url(binary, launch_shared, simulators, folder) -> str:
    config = write_config(folder, "good.yaml", simulators[0].url, "gateway.key")
    process = launch_shared.process(binary, "serve", *FREE_PORTS, "--config", config)
    url = process.wait_for_line(process.stderr, r"listening.* url=(https://\S+)")[1]
    process.wait_for("/ready without a certificate", lambda: curl(folder, f"{url}/ready")[1] == "2 200")
    return url


@pytest.mark.parametrize("version", ["1.1", "2"])
@pytest.mark.parametrize("newest_tls", ["1.2", "1.3"])
def test_curl_streams_only_with_a_client_certificate(url, folder, version, newest_tls):
    body = json.dumps(CHAT | {"stream": True})
    request = (f"--http{version}", "--tls-max", newest_tls, "--json", body, f"{url}/v1/chat/completions")

    events, outcome = curl(folder, "--cert", "client.crt", "--key", "client.key", *request)
    assert outcome == f"{version} 200"
    assert events.endswith("data: [DONE]\n\n")

    refusal, outcome = curl(folder, *request)
    assert outcome == f"{version} 403"
    assert "client certificate" in json.loads(refusal)["error"]["message"]


def test_the_openai_sdk_streams_only_with_a_client_certificate(url, folder):
    trust = ssl.create_default_context(cafile=folder / "ca.crt")

    def client() -> openai.OpenAI:
        http_client = openai.DefaultHttpxClient(verify=trust)
        return openai.OpenAI(base_url=f"{url}/v1", api_key="unused", max_retries=0, http_client=http_client)

    with client() as stranger, pytest.raises(openai.PermissionDeniedError, match="client certificate"):
        stranger.chat.completions.create(**CHAT)

    trust.load_cert_chain(folder / "client.crt", folder / "client.key")
    with client() as known:
        chunks = list(known.chat.completions.create(**CHAT, stream=True, stream_options={"include_usage": True}))
    assert chunks[-1].usage.completion_tokens == CHAT["max_tokens"]


@pytest.mark.parametrize("command", [("check",), ("serve", *FREE_PORTS)], ids=["check", "serve"])
def test_a_mismatched_key_is_named_at_start(binary, simulators, folder, command):
    config = write_config(folder, "mismatched.yaml", simulators[0].url, "client.key")
    done = subprocess.run([binary, *command, "--config", config], capture_output=True, text=True, timeout=PATIENCE_SECS)
    assert done.returncode == 1
    assert 'server.tls.key_file: not the key of the certificate "gateway"' in done.stderr
