"""One control plane for the run, in a network of the run's own."""

import fcntl
import os
import re
import socket
import struct
import subprocess
from collections.abc import Iterator
from pathlib import Path

import pytest
from control_plane import ControlPlane
from node import NAME, Node

from harness import REPO
from harness.launcher import Launcher

SIOCGIFFLAGS, SIOCSIFFLAGS, SIOCSIFADDR, IFF_UP = 0x8913, 0x8914, 0x8916, 1


@pytest.fixture(scope="session", autouse=True)
def _own_network() -> Iterator[None]:
    """Gives the loopback device 10.0.0.0/8 as well, and hides any cluster or proxy that the environment names."""
    with socket.socket() as s, pytest.MonkeyPatch.context() as patch:
        _, flags = struct.unpack("16sH22x", fcntl.ioctl(s, SIOCGIFFLAGS, struct.pack("40s", b"lo")))
        if flags & IFF_UP:
            pytest.fail("this is not a new network namespace: run `make test-kubernetes`", pytrace=False)
        fcntl.ioctl(s, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", flags | IFF_UP))
        fcntl.ioctl(s, SIOCSIFADDR, struct.pack("16sH2x4s16x", b"lo:1", socket.AF_INET, socket.inet_aton("10.244.0.1")))
        for name in list(os.environ):
            if re.match("(?i)KUBE|HELM_|ETCD_|(https?|all)_proxy", name):
                patch.delenv(name)
        yield


@pytest.fixture(scope="session")
def binary(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """The binary, linked with the Dockerfile's flags."""
    flags = re.search(r'-ldflags "(.*?)"', (REPO / "Dockerfile").read_text())[1].replace("$VERSION", "v0-for-the-test")
    path = tmp_path_factory.mktemp("bin") / "inferrail"
    command = ["env", "CGO_ENABLED=0", "go", "build", "-buildvcs=false", "-ldflags", flags, "-o", path]
    subprocess.run([*command, "./cmd/inferrail"], cwd=REPO, check=True)
    return path


@pytest.fixture(scope="session")
def cluster(_own_network: None, launch_shared: Launcher, tmp_path_factory: pytest.TempPathFactory) -> ControlPlane:
    cluster = ControlPlane(launch_shared, tmp_path_factory.mktemp("cluster"))
    cluster.call("POST", "/api/v1/nodes", {"metadata": {"name": NAME}})
    return cluster


@pytest.fixture
def node(cluster: ControlPlane, launch: Launcher, binary: Path, tmp_path: Path) -> Node:
    return Node(cluster, launch, binary, tmp_path)
