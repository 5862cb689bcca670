"""A throwaway run against `docker run --rm` with the same limits. Needs Docker and alpine:3.20 (see .ci/images)."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Iterator

from harness import Bench, Row, side_by_side

IMAGE = "alpine:3.20"
LIMITS = [
    *("--network=none", "--memory=512m", "--memory-swap=512m", "--cpus=1", "--pids-limit=512"),
    *("--cap-drop=ALL", "--security-opt=no-new-privileges", f"--user={os.getuid()}:{os.getgid()}"),
]


def rows(bench: Bench) -> Iterator[Row]:
    with bench.project() as project:
        project.env |= {name: value for name, value in os.environ.items() if name.startswith("DOCKER_")}
        project.run("docker", "image", "inspect", IMAGE)

        def anvil() -> None:
            assert project.anvil("sandbox", "sh", "echo hi")["stdout"] == "hi\n"

        def docker() -> None:
            work = tempfile.mkdtemp(dir=project.top)
            mount = [f"--volume={work}:/work", "--workdir=/work"]
            assert project.run("docker", "run", "--rm", *LIMITS, *mount, IMAGE, "sh", "-c", "echo hi") == "hi\n"
            shutil.rmtree(work)

        ours, peer = side_by_side(anvil, docker, runs=41)
        yield Row("A throwaway run, recorded", ours, "docker run --rm", peer, "ms", 1.0)
