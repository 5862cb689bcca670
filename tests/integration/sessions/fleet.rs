//! Many sessions at once.

use super::*;
use crate::support::kill;

/// So many streams make each other commit less often.
#[test]
fn in_a_crowd_each_line_arrives_in_order_without_a_later_one_to_push_it() {
    let shop = Scratch::new();
    let [go, end] = ["go", "end"].map(|name| shop.top.join(name));
    let until =
        |file: &std::path::Path| format!("until [ -e {} ]; do sleep 0.1; done", file.display());
    let talk = "for n in $(seq 60); do echo $n; sleep 0.01; done";
    shop.script_runtime("talker", &format!("{}; {talk}; {}", until(&go), until(&end)), "");
    let names = Vec::from_iter((0..12).map(|n| shop.start("talker", &format!("job {n}")).0));
    shop.write(go, "");
    for name in &names {
        await_output(&shop, name, "60");
        assert_eq!(shop.observations(name), Vec::from_iter((1..=60).map(|n| n.to_string())));
    }
    shop.write(end, "");
}

#[test]
#[cfg(target_os = "linux")]
fn a_turn_takes_none_of_the_users_file_watches() {
    let shop = Scratch::new();
    shop.gated_runtime("asker", "ask make && echo made; ask more");
    let (name, _) = shop.start("asker", "make");
    shop.ok(&["approvals", "approve", &string(&shop.pending(1)[0]["id"])]);
    await_output(&shop, &name, "made");
    let open = std::fs::read_dir(format!("/proc/{}/fd", shop.workers()[0])).unwrap();
    let open = Vec::from_iter(open.filter_map(|it| it.ok()?.path().read_link().ok()));
    assert!(open.iter().any(|it| it.ends_with("anvil.db")), "{open:?}");
    assert!(!open.iter().any(|it| it.to_string_lossy().contains("inotify")), "{open:?}");
}

#[test]
fn a_killed_worker_leaves_no_pipe_in_the_store() {
    let shop = Scratch::new();
    let (name, _) = shop.start("mock-gated", "wait");
    shop.pending(1);
    let pipes = || shop.store_dir().join("bells/workers").read_dir().unwrap().count();
    assert_eq!(pipes(), 1);
    shop.workers().into_iter().for_each(kill);
    assert_eq!(shop.wait(&name)["session"]["status"], "interrupted");
    assert_eq!(pipes(), 0);
}
