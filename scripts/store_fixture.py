#!/usr/bin/env python3
"""Writes tests/stores/FORMAT: a store with one of everything, its repository, and the answers that it gives.

Run it once for each new format. It needs Docker with alpine:3.20 (see .ci/images).
"""

from __future__ import annotations

import argparse
import json
import shutil
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
sys.path.append(str(ROOT / "bench"))

from harness import Bench, Project

CELL = """
[agents.helper]
name = "helper"
instructions = "Help."
model = { provider = "local", model = "stub" }
"""
# These describe the machine of the moment, not what is stored.
PASSING = {"path", "missing", "diskBytes", "score"}


def decide(project: Project, verb: str) -> None:
    while not (pending := project.anvil("approvals", "list", "--status", "pending")["approvals"]):
        pass
    project.anvil("approvals", verb, pending[0]["id"], "--by", "approver", "--reason", f"I {verb} it")
    project.await_workers()


def use(project: Project) -> None:
    project.write("cell.toml", CELL)
    project.write(".anvil/config.toml", "[commands]\ntest = 'echo all is well'")
    for goal, verb in [("approved", "approve"), ("rejected", "reject")]:
        project.anvil("run", "mock-gated", goal, "--detach")
        decide(project, verb)
        with project.brain() as call:
            call("anymo.memory_propose", {"text": f"This fact is {goal}"})
        decide(project, verb)
    project.anvil("worktrees", "comment", "approved", "anvil-mock.md:1", "Say more")
    project.anvil("run", "mock", "discarded")
    project.anvil("worktrees", "discard", "discarded")
    project.anvil("run", "mock", "integrated")
    project.anvil("sessions", "send", "integrated", "and a follow-up")
    project.await_workers()
    project.anvil("worktrees", "integrate", "integrated")
    project.anvil("agents", "invoke", "helper", "--input", "Hello")
    project.anvil("sandbox", "sh", "echo from a container")
    project.await_workers()


def lasting(value: object) -> object:
    if isinstance(value, dict):
        return {key: lasting(field) for key, field in value.items() if key not in PASSING}
    return [lasting(item) for item in value] if isinstance(value, list) else value


def answers(project: Project) -> dict[str, object]:
    commands = ["sessions list", "approvals list", "approvals audit", "memory list --all", "sandbox list"]
    commands += ["search follow-up --source goal,observation,patch", "worktrees diff approved"]
    for session in project.anvil("sessions", "list")["sessions"]:
        commands += [f"sessions show {session['name']}", f"sessions events {session['name']}"]
    outputs = {command: project.run(project.binary, *command.split(), "--json") for command in commands}
    return {command: [lasting(json.loads(line)) for line in text.splitlines()] for command, text in outputs.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, default=ROOT / "target/debug/anvil")
    with Bench(parser.parse_args().binary.resolve(), 1).project() as project:
        # Events name the program, and should say nothing of the checkout's place.
        project.binary = Path(shutil.copy(project.binary, project.top))
        use(project)
        recorded = answers(project)
        with closing(sqlite3.connect(project.database)) as store:
            folder = ROOT / "tests/stores" / str(store.execute("PRAGMA user_version").fetchone()[0])
            # A released fixture is never written again.
            folder.mkdir(parents=True)
            with closing(sqlite3.connect(folder / "anvil.db")) as copy:
                store.backup(copy)
        project.run("git", "bundle", "create", "-q", folder / "repository.bundle", "--glob=refs/*")
        (folder / "answers.json").write_text(json.dumps(recorded, indent=1) + "\n")


if __name__ == "__main__":
    main()
