"""What `make release` built, installed outside the checkout. Nothing is written outside the tests' own folders."""

import configparser
import os
import platform
import shlex
import subprocess
import tarfile
from pathlib import Path

import pytest

from harness import ALIAS, HELLO, REPO, SIM_MODEL
from harness.conversation import converse
from harness.launcher import FREE_PORTS, LOOPBACK_URL, Launcher
from harness.server import Server

DIST = Path(os.environ["INFERRAIL_DIST"])
FILES = [DIST / line.split()[1] for line in (DIST / "SHA256SUMS").read_text().splitlines()]
ARCHIVES = [file for file in FILES if file.name.endswith(".tar.gz")]
VERSION = "v" + FILES[0].name.split("_")[1]
ARCH = {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()]
UNIT = "lib/systemd/system/inferrail.service"
CONFIG = "etc/inferrail/inferrail.yaml"


def run(*args: str | Path, cwd: Path | None = None) -> str:
    return subprocess.run(args, cwd=cwd, check=True, stdout=subprocess.PIPE, text=True).stdout


def released(suffix: str) -> Path:
    (file,) = (file for file in FILES if file.name.endswith(suffix))
    return file


def unpack(archive: Path, folder: Path) -> Path:
    with tarfile.open(archive) as files:
        files.extractall(folder, filter="data")
    return folder / archive.name.removesuffix(".tar.gz") / "inferrail"


def dpkg(root: Path, *args: str | Path) -> None:
    (root / "var/lib/dpkg").mkdir(parents=True, exist_ok=True)
    run("dpkg", f"--root={root}", f"--log={root}/dpkg.log", "--force-script-chrootless", "--force-not-root", *args)


def from_archive(folder: Path) -> Path:
    return unpack(released(f"linux_{ARCH}.tar.gz"), folder)


def from_deb(root: Path) -> Path:
    dpkg(root, "--install", released(f"{ARCH}.deb"))
    return root / "usr/bin/inferrail"


def from_git(folder: Path) -> Path:
    run("git", "clone", "--quiet", REPO.as_uri(), folder / "clone")
    run("env", "CGO_ENABLED=0", f"GOBIN={folder}", "go", "install", "./cmd/inferrail", cwd=folder / "clone")
    run("rm", "-rf", folder / "clone")
    return folder / "inferrail"


def test_the_checksums_hold():
    assert run("sha256sum", "--check", "SHA256SUMS", cwd=DIST).count(": OK") == len(FILES)


@pytest.mark.parametrize("archive", ARCHIVES, ids=lambda file: file.name)
def test_an_archive_holds_a_stamped_binary_for_its_platform_without_cgo(archive, tmp_path):
    binary = unpack(archive, tmp_path)
    _, _, system, arch = binary.parent.name.split("_")
    assert {f"GOOS={system}", f"GOARCH={arch}", "CGO_ENABLED=0"} <= set(run("go", "version", "-m", binary).split())
    assert VERSION.encode() in binary.read_bytes()
    assert "github.com/spf13/cobra" in (binary.parent / "THIRD_PARTY_LICENSES").read_text()


@pytest.mark.parametrize("install", [from_archive, from_deb, from_git])
def test_an_install_runs_the_demo_and_routes(install, tmp_path, tmp_path_factory):
    binary = install(tmp_path)
    commit = run("git", "rev-parse", "--short=12", "HEAD", cwd=REPO).strip()
    version = run(binary, "version").split()[1]
    assert version == VERSION or (install is from_git and commit in version)

    with Launcher(binary, tmp_path_factory) as launch:
        demo = launch.process(binary, "demo", *FREE_PORTS)
        with Server(demo, demo.wait_for_line(demo.stdout, rf"curl .*?({LOOPBACK_URL})")[1]).client() as client:
            assert client.chat.completions.create(model=ALIAS, messages=HELLO, max_tokens=4).choices[0].message.content
        demo.wait_for_line(demo.stdout, "hit rate")
        assert demo.stop() == 0

        engines = [launch.simulator("--decode-token-ms", "2") for _ in range(2)]
        gateway = launch.gateway(*(engine.url for engine in engines))
        converse(gateway, SIM_MODEL, "release", conversations=6, turns=3, overlap=True)
        assert all(engine.metric("vllm:prefix_cache_hits_total") > 0 for engine in engines)


def test_the_units_command_serves_the_packaged_config_which_outlasts_the_package(tmp_path, tmp_path_factory):
    binary, config = from_deb(tmp_path), tmp_path / CONFIG
    unit = configparser.ConfigParser(strict=False, interpolation=None)
    unit.read(tmp_path / UNIT)
    assert f"{unit['Service']['User']}:" in (tmp_path / "etc/passwd").read_text()
    command = [tmp_path / word[1:] if word[0] == "/" else word for word in shlex.split(unit["Service"]["ExecStart"])]

    with Launcher(binary, tmp_path_factory) as launch:
        edited = config.read_text().replace("http://127.0.0.1:8000", launch.simulator().url)
        config.write_text(edited)
        process = launch.process(*command, *FREE_PORTS)
        with Server(process, process.wait_for_line(process.stderr, rf"url=({LOOPBACK_URL})")[1]).client() as client:
            assert client.chat.completions.create(model=SIM_MODEL, messages=HELLO, max_tokens=1).usage.completion_tokens

    # systemd looks for the programs that a unit names, and only warns of a key that it cannot read.
    local = tmp_path / "inferrail.service"
    local.write_text((tmp_path / UNIT).read_text().replace("=/usr/bin/inferrail", f"={binary}"))
    verdict = subprocess.run(["systemd-analyze", "verify", local], capture_output=True, text=True)
    assert (verdict.returncode, verdict.stdout + verdict.stderr) == (0, "")

    from_deb(tmp_path)
    dpkg(tmp_path, "--remove", "inferrail")
    assert not binary.exists()
    assert config.read_text() == edited
