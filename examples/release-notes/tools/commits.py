"""Prints the commits since the last tag as JSON."""

import json
import subprocess

MOST_COMMITS = 200


def git(*args: str) -> str:
    return subprocess.run(["git", *args], capture_output=True, text=True, check=False).stdout.strip()


tag = git("describe", "--tags", "--abbrev=0")
log = git("log", "-z", "--no-merges", f"-{MOST_COMMITS}", "--format=%h%n%s%n%b", f"{tag}..HEAD" if tag else "HEAD")
commits = [dict(zip(("commit", "subject", "body"), entry.split("\n", 2))) for entry in log.split("\0") if entry]
print(json.dumps({"since": tag or None, "commits": commits}))
