"""Real etcd, kube-apiserver and kube-controller-manager on loopback, and real helm to go with them."""

import json
import ssl
import subprocess
from pathlib import Path
from typing import Any
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from harness import REPO
from harness.launcher import Launcher
from harness.process import PATIENCE_SECS

CHART = REPO / "deploy/helm/inferrail"
HOST, PORT = "127.0.0.1", "6443"
ROOT_TOKEN = "the-token-of-the-test-itself"
CONTROLLERS = "deployment,replicaset,endpointslice,disruption,root-ca-cert-publisher"
GROUPS = {
    "deployments": "apis/apps/v1",
    "endpointslices": "apis/discovery.k8s.io/v1",
    "poddisruptionbudgets": "apis/policy/v1",
    "servicemonitors": "apis/monitoring.coreos.com/v1",
}


def path(namespace: str, resource: str, name: str = "") -> str:
    return f"/{GROUPS.get(resource, 'api/v1')}/namespaces/{namespace}/{resource}/{name}".rstrip("/")


class ControlPlane:
    """Its ports are the usual ones, since the network is the run's own. One certificate serves for all TLS."""

    def __init__(self, launch: Launcher, folder: Path) -> None:
        self._launch, self._folder = launch, folder
        self.cert, self.key = folder / "tls.crt", folder / "tls.key"
        names = f"subjectAltName=IP:{HOST},DNS:vllm.inference.svc"
        new = ("req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-subj", "/CN=test")
        command = ["openssl", *new, "-addext", names, "-out", self.cert, "-keyout", self.key]
        subprocess.run(command, check=True, capture_output=True)
        self.tls = ssl.create_default_context(cafile=self.cert)
        self.tls.load_cert_chain(self.cert, self.key)
        (folder / "tokens").write_text(f"{ROOT_TOKEN},root,1,system:masters\n")
        self._kubeconfig = self.kubeconfig(folder / "kubeconfig", ROOT_TOKEN)

        launch.process("etcd", f"--data-dir={folder / 'etcd'}", "--unsafe-no-fsync")
        self.start_api_server()
        self._launch.callback(self.kill_api_server)
        controllers = (f"--controllers={CONTROLLERS}", f"--root-ca-file={self.cert}", "--kube-api-qps=500")
        alone = ("--leader-elect=false", "--secure-port=0", f"--kubeconfig={self._kubeconfig}")
        launch.callback(launch.process("kube-controller-manager", *controllers, *alone).kill)

    def start_api_server(self) -> None:
        self._api_server = self._launch.process(
            "kube-apiserver",
            f"--bind-address={HOST}",
            f"--secure-port={PORT}",
            f"--etcd-servers=http://{HOST}:2379",
            f"--tls-cert-file={self.cert}",
            f"--tls-private-key-file={self.key}",
            f"--token-auth-file={self._folder / 'tokens'}",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://kubernetes.default.svc",
            f"--service-account-key-file={self.cert}",
            f"--service-account-signing-key-file={self.key}",
            "--service-cluster-ip-range=10.96.0.0/16",
            "--advertise-address=10.244.0.1",
            "--endpoint-reconciler-type=none",
            "--enable-priority-and-fairness=false",
        )
        self._launch.callback(self._api_server.kill)  # an orderly stop would wait for every watch
        self._api_server.wait_for("/readyz", lambda: self.status("GET", "/readyz") == 200)

    def kill_api_server(self) -> None:
        self._api_server.kill()

    def kubeconfig(self, file: Path, token: str) -> Path:
        cluster = {"server": f"https://{HOST}:{PORT}", "certificate-authority": str(self.cert)}
        config = {
            "current-context": "test",
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": token}}],
        }
        file.write_text(json.dumps({"apiVersion": "v1", "kind": "Config", **config}))
        file.chmod(0o600)
        return file

    def _send(self, method: str, url: str, body: object, token: str) -> bytes:
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Authorization": f"Bearer {token}", "Content-Type": kind}
        data = None if body is None else json.dumps(body).encode()
        request = Request(f"https://{HOST}:{PORT}{url}", data, headers, method=method)
        with urlopen(request, timeout=PATIENCE_SECS, context=self.tls) as response:
            return response.read()

    def call(self, method: str, url: str, body: object = None, token: str = ROOT_TOKEN) -> dict[str, Any]:
        try:
            return json.loads(self._send(method, url, body, token))
        except HTTPError as error:
            error.add_note(error.read().decode())
            raise

    def status(self, method: str, url: str, body: object = None, token: str = ROOT_TOKEN) -> int | None:
        """Returns 200 for any success, and None if there is no answer."""
        try:
            self._send(method, url, body, token)
        except HTTPError as error:
            return error.code
        except OSError:
            return None
        return 200

    def get(self, namespace: str, resource: str, name: str) -> dict[str, Any]:
        return self.call("GET", path(namespace, resource, name))

    def select(self, namespace: str, resource: str, labels: dict[str, str]) -> list[dict[str, Any]]:
        selector = ",".join(f"{key}%3D{value}" for key, value in labels.items())
        return self.call("GET", f"{path(namespace, resource)}?labelSelector={selector}")["items"]

    def create(self, namespace: str, resource: str, name: str, **fields: object) -> None:
        self.call("POST", path(namespace, resource), {"metadata": {"name": name}, **fields})

    def namespace(self, name: str) -> str:
        """Makes one that refuses any pod short of the strictest Pod Security Standard."""
        labels = {"pod-security.kubernetes.io/enforce": "restricted"}
        self.call("POST", "/api/v1/namespaces", {"metadata": {"name": name, "labels": labels}})
        self.create(name, "serviceaccounts", "default")
        return name

    def token(self, namespace: str, account: str) -> str:
        return self.call("POST", path(namespace, "serviceaccounts", account) + "/token", {"spec": {}})["status"][
            "token"
        ]

    def helm(self, *args: str | Path, values: dict[str, Any]) -> subprocess.CompletedProcess[str]:
        """Runs helm with the chart as its last argument. The values win over those of any file among args."""
        homes = {f"HELM_{kind}_HOME": str(self._folder / "helm") for kind in ("CACHE", "CONFIG", "DATA")}
        command = ["env", *map("=".join, homes.items()), "helm", f"--kubeconfig={self._kubeconfig}", *args]
        command += ["--values=-", CHART]
        return subprocess.run(command, input=json.dumps(values), text=True, capture_output=True, check=False)

    def install(self, namespace: str, values: dict[str, Any], *args: str | Path) -> None:
        """Installs or upgrades the release `inferrail`."""
        done = self.helm("upgrade", "--install", f"--namespace={namespace}", *args, "inferrail", values=values)
        assert done.returncode == 0, done.stderr
