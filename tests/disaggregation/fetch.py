"""Keeps the few modules of an engine's wheel that read a request: fetch.py DIR/PACKAGE-VERSION.zip"""

import subprocess
import sys
import tempfile
from fnmatch import fnmatch
from pathlib import Path
from zipfile import ZipFile

KEPT = """
    vllm/entrypoints/openai/*/protocol.py vllm/entrypoints/anthropic/protocol.py vllm/entrypoints/serve/*/protocol.py
    vllm/entrypoints/generate/base/*.py vllm/envs.py vllm/exceptions.py vllm/sampling_params.py
    vllm/distributed/kv_transfer/kv_connector/v1/nixl/pull_scheduler.py
    sglang/srt/entrypoints/*/protocol.py sglang/srt/managers/io_struct.py sglang/srt/sampling/sampling_params.py
    sglang/srt/utils/field_validators.py sglang/srt/utils/rid_utils.py
"""


def main(out: Path) -> None:
    requirement = "==".join(out.stem.rsplit("-", 1))
    # These modules are the same in every wheel of a release, so any machine asks for Linux's.
    tags = ["--python-version=3.11", "--platform=manylinux_2_28_x86_64", "--platform=manylinux_2_34_x86_64"]
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out.parent) as folder:
        pip = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--no-cache-dir"]
        subprocess.run([*pip, *tags, "--dest", folder, requirement], check=True)
        partial = Path(folder, out.name)
        with ZipFile(next(Path(folder).glob("*.whl"))) as wheel, ZipFile(partial, "w") as kept:
            for name in wheel.namelist():
                if any(fnmatch(name, pattern) for pattern in KEPT.split()):
                    kept.writestr(name, wheel.read(name))
        partial.replace(out)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
