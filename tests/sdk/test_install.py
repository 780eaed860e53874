"""The binary that a fresh clone installs needs nothing else to run its demo."""

import shutil
import subprocess

from harness import ALIAS, HELLO, REPO
from harness.launcher import FREE_PORTS, LOOPBACK_URL
from harness.server import Server


def test_the_demo_runs_with_the_clone_deleted(launch, tmp_path):
    clone, gobin = tmp_path / "clone", tmp_path / "bin"
    subprocess.run(["git", "clone", "--quiet", REPO, clone], check=True)
    install = ["env", "CGO_ENABLED=0", f"GOBIN={gobin}", "go", "install", "./cmd/inferrail"]
    subprocess.run(install, cwd=clone, check=True)
    shutil.rmtree(clone)

    demo = launch.process(gobin / "inferrail", "demo", *FREE_PORTS)
    url = demo.wait_for_line(demo.stdout, rf"curl .*?({LOOPBACK_URL})")[1]
    with Server(demo, url).client() as client:
        answer = client.chat.completions.create(model=ALIAS, messages=HELLO, max_tokens=4)

    assert answer.choices[0].message.content
    demo.wait_for_line(demo.stdout, "hit rate")
    assert demo.stop() == 0
