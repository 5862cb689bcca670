//! A kill between a task's claim and its agent. The seeded ones are in `faults/kills`.

use super::*;
use crate::support::kill;

#[test]
fn a_task_that_is_killed_before_its_agent_starts_is_queued_again_without_a_trace() {
    let shop = project(
        r#"worktree.setup = 'echo set-up >> ~/notes; until [ -e ~/go ]; do sleep 0.05; done'"#,
    );
    let name = add(&shop, "note agent", &[]);
    await_notes(&shop, 1);
    shop.ok(&["search", "agent"]);
    shop.workers().into_iter().for_each(kill);
    eventually("a second start", || {
        tasks(&shop);
        (notes(&shop).len() == 2).then_some(())
    });
    open_gate(&shop, "go");
    shop.ok(&["tasks", "wait"]);
    assert_eq!(notes(&shop), ["set-up", "set-up", "agent"]);
    assert_eq!(
        shop.git(&["branch", "--list", "anvil/*", "--format=%(refname:short)"]),
        format!("anvil/{name}")
    );
}
