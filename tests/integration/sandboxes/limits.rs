//! Each limit, as a process inside the container meets it.

use std::process::Command;

use serde_json::{Value, json};

use super::{Project, parse};
use crate::support::{ANVIL, string};

/// Reads the limits of cgroup version 2, or else of version 1.
const PROBE: &str = r#"
import json, os, socket

def first(*names):
    return next(open(path).read().split() for name in names if os.path.exists(path := "/sys/fs/cgroup/" + name))

def writable(folder):
    try:
        open(folder + "/probe", "w").close()
        return True
    except OSError:
        return False

def processes():
    count = 0
    try:
        while count < 600:
            os.posix_spawn("/bin/sleep", ["sleep", "200"], {})
            count += 1
    except BlockingIOError:
        pass
    return count

status = dict(line.split(":\t") for line in open("/proc/self/status").read().splitlines() if ":\t" in line)
memory = int(first("memory.max", "memory/memory.limit_in_bytes")[0])
swap = int(first("memory.swap.max", "memory/memory.memsw.limit_in_bytes")[0])
quota = first("cpu.max", "cpu/cpu.cfs_quota_us") + ["100000"]
listener = socket.create_server(("127.0.0.1", 0))
seen = {
    "user": f"{os.getuid()}:{os.getgid()}",
    "capabilities": [int(status[name], 16) for name in ("CapEff", "CapPrm", "CapBnd")],
    "noNewPrivileges": status["NoNewPrivs"],
    "routes": len(open("/proc/net/route").readlines()) - 1,
    "localhost": socket.create_connection(("localhost", listener.getsockname()[1])).getpeername()[0],
    "memoryMb": memory >> 20,
    "swap": swap not in (0, memory),
    "cpus": int(quota[0]) / int(quota[1]),
    "writable": [folder for folder in ("/work", "/tmp", "/repo") if writable(folder)],
    "repo": open("/repo/README.md").read(),
    "store": os.listdir("/repo/.git/anvil") if os.access("/repo/.git/anvil", os.R_OK) else [],
    "processLimit": 500 < processes() < 512,
}
os.makedirs("locked/inner")
os.chmod("locked", 0)
print(json.dumps(seen), flush=True)
os._exit(0)
"#;

fn assert_confined(project: &Project, mut anvil: Command, user: &str) {
    anvil.args([
        "sandbox",
        "run",
        "python",
        PROBE,
        "--mount",
        ".",
        "--timeout-ms",
        "200000",
        "--json",
    ]);
    let result = parse(&anvil.output().unwrap());
    let seen: Value = serde_json::from_str(&string(&result["stdout"])).unwrap_or(result);
    let expected = json!({
        "user": user, "capabilities": [0, 0, 0], "noNewPrivileges": "1", "routes": 0, "localhost": "127.0.0.1",
        "memoryMb": 512, "swap": false, "cpus": 1.0, "writable": ["/work", "/tmp"],
        "repo": "# Shop\n", "store": [], "processLimit": true,
    });
    assert_eq!(seen, expected);
    project.assert_nothing_is_left();
}

#[test]
#[ignore = "needs Docker and .ci/images"]
fn every_default_holds_inside() {
    let project = Project::new();
    let user =
        format!("{}:{}", rustix::process::getuid().as_raw(), rustix::process::getgid().as_raw());
    assert_confined(&project, project.command(ANVIL), &user);
}

#[test]
#[ignore = "needs Docker and .ci/images"]
fn every_default_holds_for_a_user_who_is_not_root() {
    let project = Project::new();
    let (anvil, user) = project.as_user();
    assert!(!user.starts_with("0:"));
    assert_confined(&project, anvil, &user);
}

#[test]
#[ignore = "needs Docker and .ci/images"]
fn a_run_past_its_memory_is_killed_and_told_so() {
    let project = Project::new();
    let (_, result) =
        project.json(&["sandbox", "run", "python", "b'a' * (700 << 20)", "--timeout-ms", "200000"]);
    assert_eq!((&result["exit_code"], &result["signal"]), (&json!(137), &json!("SIGKILL")));
    assert!(string(&result["hint"]).contains("out of memory at the limit of 512 MB"), "{result}");
}

#[test]
#[ignore = "needs Docker and .ci/images"]
fn the_network_and_a_read_only_root_are_opt_in() {
    let project = Project::new();
    let probe =
        "grep -c eth0 /proc/net/dev; awk '$2 == \"/\" { print substr($4, 1, 2) }' /proc/mounts";
    assert_eq!(project.sh(probe, &[])["stdout"], "0\nrw\n");
    assert_eq!(project.sh(probe, &["--network", "on"])["stdout"], "1\nrw\n");
    assert_eq!(project.sh(probe, &["--secure"])["stdout"], "0\nro\n");
    let fill = "touch here && head -c 70000000 /dev/zero >/tmp/big; wc -c </tmp/big";
    assert_eq!(project.sh(fill, &["--secure"])["stdout"], format!("{}\n", 64 << 20));
}
