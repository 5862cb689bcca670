"""The queue with 1,000 pending requests and 100,000 entries in the audit, beside a small one."""

from __future__ import annotations

import hashlib
import json
import sqlite3
import time
import uuid
from collections.abc import Iterator
from contextlib import closing
from functools import partial

from harness import Bench, Project, Row, side_by_side

RUNS = 9


def compact(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))


def fill(project: Project, pending: int, settled: int) -> Iterator[str]:
    """Writes requests and a valid audit straight to the store, and returns the pending ids."""
    project.anvil("approvals", "list")
    now, head, sequence = int(time.time() * 1000), "", 0
    ids = [f"appr_{uuid.uuid4()}" for _ in range(settled + pending)]
    with closing(sqlite3.connect(project.database)) as store, store:
        for number, approval in enumerate(ids):
            command = f"cargo test --test case_{number}"
            status = "approved" if number < settled else "pending"
            store.execute(
                """INSERT INTO approvals (id, status, kind, agent, action, summary, digest, redacted,
                                          flags, metadata, requested_at, expires_at, input)
                   VALUES (?, ?, 'action', 'bench', 'shell', ?, '', 0, '[]', '{}', ?, ?, ?)""",
                (approval, status, command, now, now + 3_600_000, compact({"command": command})),
            )
            details = compact({"action": "shell", "input": {"command": command}})
            for kind in ["requested", "approved"] if number < settled else ["requested"]:
                sequence += 1
                columns = [sequence, f"approval.{kind}", approval, None, now, None, None, None, details]
                head = hashlib.sha256(compact([head, columns]).encode()).hexdigest()
                store.execute(
                    """INSERT INTO audit (sequence, type, approval_id, session_id, at, actor, reason, rule,
                                          details, hash) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)""",
                    [*columns, head],
                )
    if project.anvil("approvals", "audit", "--verify")["head"] != head:
        raise RuntimeError("the audit that was written is not the one that Anvil reads")
    return iter(ids[settled:])


def long_list(bench: Bench) -> Iterator[Row]:
    """Times the commands alone, since reading their answers here would take as long again."""
    pending = bench.sized(1000)
    with bench.project() as long, bench.project() as short:
        fill(long, pending, 0)
        fill(short, 10, 0)
        for form, flags in [("as a table", []), ("as JSON, each with its audit", ["--json"])]:
            command = [str(bench.binary), "approvals", "list", "--status", "pending", *flags]
            ours, peer = side_by_side(partial(long.run, *command), partial(short.run, *command), 41)
            yield Row(f"List {pending:,} pending requests {form}", ours, "10 of them", peer, "ms", 2)


def rows(bench: Bench) -> Iterator[Row]:
    yield from long_list(bench)
    pending, settled = max(RUNS, bench.sized(1000)), bench.sized(50_000)
    size = f"{2 * settled + pending:,} in the audit"
    with bench.project() as busy, bench.project() as fresh, bench.project() as small:
        busy_ids, small_ids = fill(busy, pending, settled), fill(small, RUNS, 25)
        fill(fresh, pending, 0)

        queue = ("approvals", "list", "--status", "pending")
        ours, peer = side_by_side(lambda: busy.anvil(*queue), lambda: fresh.anvil(*queue), RUNS)
        yield Row(f"List {pending:,} pending requests, {size}", ours, "the same with no history", peer, "ms", 1.5)

        recent = ("approvals", "audit", "--limit", "50")
        ours, peer = side_by_side(lambda: busy.anvil(*recent), lambda: small.anvil(*recent), RUNS)
        yield Row(f"Read the newest 50 entries, {size}", ours, "a store with 59", peer, "ms", 1.5)

        ours, peer = side_by_side(
            lambda: busy.anvil("approvals", "approve", next(busy_ids)),
            lambda: small.anvil("approvals", "approve", next(small_ids)),
            RUNS,
        )
        yield Row(f"Approve one of {pending:,}, {size}", ours, f"one of {RUNS}", peer, "ms", 1.5)
