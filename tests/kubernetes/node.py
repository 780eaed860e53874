"""What a kubelet would do for the chart's pods, with processes in place of containers."""

import base64
import itertools
import json
import shutil
import ssl
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from control_plane import HOST, PORT, ControlPlane, path

from harness.launcher import Launcher
from harness.process import PATIENCE_SECS, Process, wait_for
from harness.server import Simulator

NAME = "node"
_addresses = (f"10.244.1.{host}" for host in itertools.count(1))


def new_address() -> str:
    """Returns one of this network's own. The API server refuses an endpoint in 127.0.0.0/8."""
    return next(_addresses)


@dataclass(frozen=True)
class Pod:
    manifest: dict[str, Any]
    root: Path
    address: str
    process: Process

    @property
    def name(self) -> str:
        return self.manifest["metadata"]["name"]

    @property
    def path(self) -> str:
        return path(self.manifest["metadata"]["namespace"], "pods", self.name)

    @property
    def container(self) -> dict[str, Any]:
        return self.manifest["spec"]["containers"][0]

    @property
    def simulator(self) -> Simulator:
        return Simulator(self.process, self.url("http"))

    def url(self, port_name: str, scheme: str = "http") -> str:
        (number,) = (port["containerPort"] for port in self.container["ports"] if port["name"] == port_name)
        return f"{scheme}://{HOST if self.container['name'] == 'gateway' else self.address}:{number}"

    def passes(self, probe: str) -> bool:
        """Like a kubelet, it checks no certificate and shows none."""
        get, careless = self.container[probe]["httpGet"], ssl.create_default_context()
        careless.check_hostname, careless.verify_mode = False, ssl.CERT_NONE
        try:
            url = self.url(get["port"], get["scheme"].lower()) + get["path"]
            urlopen(url, timeout=PATIENCE_SECS, context=careless).close()
        except HTTPError as error:
            error.close()
            return False
        except OSError:
            return False
        return True

    def file(self, name: str) -> str:
        return (self.root / name.lstrip("/")).read_text()

    def admin(self, route: str) -> dict[str, Any]:
        headers = {"Authorization": f"Bearer {self.file('/etc/inferrail/admin.token')}"}
        with urlopen(Request(self.url("admin") + route, headers=headers), timeout=PATIENCE_SECS) as response:
            return json.load(response)

    def replicas(self) -> dict[str, str]:
        """Returns the state of each of a gateway's replicas."""
        listed = self.admin("/admin/replicas")["replicas"]
        return {r["id"]: "leaving" if r.get("leaving") else r["state"] if r["models"] else "new" for r in listed}

    def await_replicas(self, *usable: str, leaving: tuple[str, ...] = ()) -> None:
        want = dict.fromkeys(usable, "usable") | dict.fromkeys(leaving, "leaving")
        self.process.wait_for(f"the replicas {want}", lambda: self.replicas() == want)

    def await_log(self, pattern: str) -> None:
        self.process.wait_for_line(self.process.stderr, pattern)


class Node:
    """Its pods share one network, so it runs one gateway at a time, and gives each simulator an address to bind."""

    def __init__(self, cluster: ControlPlane, launch: Launcher, binary: Path, folder: Path) -> None:
        self._cluster, self._launch, self._binary, self._folder = cluster, launch, binary, folder

    def start(self, namespace: str, component: str) -> Pod:
        """Runs a pod that the controllers have made and that has no node yet."""

        def pending() -> dict[str, Any] | None:
            pods = self._cluster.select(namespace, "pods", {"app.kubernetes.io/component": component})
            return next((pod for pod in pods if "nodeName" not in pod["spec"]), None)

        manifest = wait_for(f"a {component} pod that Pod Security admits", pending)
        name, address = manifest["metadata"]["name"], new_address()
        binding = {"metadata": {"name": name}, "target": {"name": NAME}}
        self._cluster.call("POST", path(namespace, "pods", name) + "/binding", binding)
        root, (container,) = self._folder / name, manifest["spec"]["containers"]
        (root / "var/run").mkdir(parents=True)
        self.mount(manifest, root)
        # As in vLLM, an event socket is bound only if its host has a * or two colons.
        args = [arg.replace("0.0.0.0", address).replace("//*:", f"//[::ffff:{address}]:") for arg in container["args"]]
        return Pod(manifest, root, address, self._launch.process(*self.command(root, *args)))

    def command(self, root: Path, *args: str) -> list[str | Path]:
        """Returns a command line that runs the binary as if in a pod: /var/run is the pod's, for that process alone."""
        enter = ("unshare", "--mount", "sh", "-c", 'mount --bind "$0" /var/run && exec "$@"', root / "var/run")
        env = ("env", "-i", f"KUBERNETES_SERVICE_HOST={HOST}", f"KUBERNETES_SERVICE_PORT={PORT}")
        return [*enter, *env, self._binary, *(f"{root}{arg}" if arg.startswith("/etc/") else arg for arg in args)]

    def ready(self, pod: Pod) -> Pod:
        """Reports a pod ready once it is. The endpoint controller then lists it."""
        pod.process.wait_for("its readiness probe", lambda: pod.passes("readinessProbe"))
        ready = {"conditions": [{"type": "Ready", "status": "True"}], "phase": "Running"}
        addresses = {"podIP": pod.address, "podIPs": [{"ip": pod.address}]}
        self._cluster.call("PATCH", pod.path + "/status", {"status": ready | addresses})
        return pod

    def finish(self, pod: Pod) -> None:
        """Ends a terminating pod."""
        pod.process.stop()
        self._cluster.call("DELETE", pod.path + "?gracePeriodSeconds=0")

    def mount(self, manifest: dict[str, Any], root: Path) -> None:
        """Writes the projected volumes, or brings them up to date. One is the API server's own, with the token."""
        volumes = {volume["name"]: volume for volume in manifest["spec"].get("volumes", [])}
        for mount in manifest["spec"]["containers"][0].get("volumeMounts", []):
            folder = root / mount["mountPath"].lstrip("/")
            folder.mkdir(parents=True, exist_ok=True)
            for source in volumes[mount["name"]].get("projected", {}).get("sources", []):
                for name, text in self._files(manifest, source).items():
                    (root / "next").write_text(text)
                    shutil.move(root / "next", folder / name)

    def _files(self, manifest: dict[str, Any], source: dict[str, Any]) -> dict[str, str]:
        namespace = manifest["metadata"]["namespace"]
        ((kind, spec),) = source.items()
        if kind == "serviceAccountToken":
            return {spec["path"]: self._cluster.token(namespace, manifest["spec"]["serviceAccountName"])}
        if kind == "downwardAPI":
            return {
                item["path"]: manifest["metadata"][item["fieldRef"]["fieldPath"].split(".")[1]]
                for item in spec["items"]
            }
        url = path(namespace, f"{kind.lower()}s", spec["name"])
        wait_for(url, lambda: self._cluster.status("GET", url) == 200)
        data = self._cluster.call("GET", url)["data"]
        if kind == "secret":
            data = {key: base64.b64decode(value).decode() for key, value in data.items()}
        return {item["path"]: data[item["key"]] for item in spec["items"]} if "items" in spec else data
