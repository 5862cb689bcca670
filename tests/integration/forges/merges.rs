//! A merge on the forge, of each kind, and what is left afterwards.

use super::*;

const SQUASH: &str = "git merge --squash @ && git commit -m Squashed";

fn status(shop: &Scratch) -> Value {
    shop.ok(&["worktrees", "list"])["worktrees"][0]["status"].clone()
}

#[test]
fn each_kind_of_merge_marks_the_worktree_and_leaves_the_checkout_alone() {
    let (shop, forge) = project(Kind::Github);
    let before = shop.git(&["rev-parse", "main"]);
    for (round, way) in
        [SQUASH, "git merge --no-ff @", "git cherry-pick main..@"].into_iter().enumerate()
    {
        let name = &work(&shop, &format!("echo 1 > file{round}"));
        publish(&shop, name);
        more_work(&shop, name, &format!("echo 2 > file{round}"));
        publish(&shop, name);
        assert_eq!(shop.ok(&["worktrees", "gc"])["removed"], json!([]));
        forge.push("main", &format!("echo {round} > news && git add . && git commit -m News"));
        let merged = forge.merge(way);
        assert_eq!(status(&shop), "integrated");
        assert_eq!(shop.ok(&["sessions", "show", name])["worktree"]["landed"], merged);
        shop.fails(&["worktrees", "undo", name], "NOTHING_TO_UNDO");
        assert_eq!(shop.ok(&["worktrees", "gc"])["removed"][0]["name"], **name);
    }
    assert_eq!(
        (shop.git(&["rev-parse", "main"]), shop.git(&["status", "--porcelain"])),
        (before, String::new())
    );
    assert!(shop.ok(&["approvals", "audit"]).to_string().contains("maintainer on 127.0.0.1"));
}

#[test]
fn what_was_saved_of_a_worktree_with_an_open_pull_request_is_not_pruned() {
    let (shop, _forge) = project(Kind::Github);
    let settings = shop.read(".anvil/config.toml");
    shop.write(".anvil/config.toml", format!("worktree.keep_unlanded_days = 0\n{settings}"));
    let [open, unpublished] = ["touch a", "touch b"].map(|line| work(&shop, line));
    publish(&shop, &open);
    for name in [&open, &unpublished] {
        shop.ok(&["worktrees", "discard", name]);
    }
    shop.ok(&["worktrees", "gc"]);
    let kept = shop.git(&["for-each-ref", "--format=%(refname:lstrip=3)", "refs/anvil/discarded"]);
    assert_eq!(kept, open);
}

#[test]
fn later_work_outlives_the_merge_and_gets_a_pull_request_of_its_own() {
    let (shop, forge) = project(Kind::Gitlab);
    let name = &work(&shop, "echo 1 > till");
    let path = string(&publish(&shop, name)["worktree"]["path"]);
    more_work(&shop, name, "echo 2 > till");
    shop.write(format!("{path}/by-hand"), "1\n");
    forge.push("main", "echo 1 > news && git add . && git commit -m News");
    forge.merge(SQUASH);
    shop.fails(&["worktrees", "publish", name], "PULL_REQUEST_CLOSED");
    assert_eq!((status(&shop), changed_files(&shop, name)), (json!("ready"), vec!["till".into()]));
    assert_eq!(shop.ok(&["worktrees", "gc"])["removed"], json!([]));
    assert_eq!(
        ["till", "by-hand", "news"].map(|file| shop.read(format!("{path}/{file}"))),
        ["2\n", "1\n", "1\n"]
    );
    assert!(
        string(&shop.fails(&["worktrees", "update", name], "LANDING_DROPPED")["hint"])
            .contains("Pull")
    );

    let second = &publish(&shop, name)["pullRequest"];
    assert_eq!(second["number"], 2);
    assert_eq!(forge.git(&["diff", "--name-only", "main", &string(&second["branch"])]), "till");
}

#[test]
fn a_merge_waits_for_a_turn_and_is_known_after_an_update_too() {
    let (shop, forge) = project(Kind::Github);
    let name = &work(&shop, "echo 1 > till");
    publish(&shop, name);
    shop.ok(&["sessions", "send", name, "RUN until test -e ~/go; do sleep 0.05; done"]);
    forge.merge(SQUASH);
    let pull = &shop.ok(&["worktrees", "pull-request", name])["pullRequest"];
    assert_eq!((&pull["state"], &pull["mergeCommit"]), (&json!("merged"), &Value::Null));
    shop.write(shop.home.join("go"), "");
    shop.wait(name);
    shop.git(&["pull", "-q", "--ff-only", forge.bare.to_str().unwrap(), "main"]);
    shop.ok(&["worktrees", "update", name]);
    assert_eq!(status(&shop), "integrated");
}

#[test]
fn a_push_that_the_merge_just_missed_is_still_work_to_do() {
    let (shop, forge) = project(Kind::Github);
    let name = &work(&shop, "echo 1 > till");
    publish(&shop, name);
    more_work(&shop, name, "echo 1 > late");
    publish(&shop, name);
    forge.merge(&SQUASH.replace('@', "@^"));
    assert_eq!((status(&shop), changed_files(&shop, name)), (json!("ready"), vec!["late".into()]));
}

#[test]
fn a_merge_is_followed_however_often_that_is_killed() {
    let (mut shop, forge) = project(Kind::Github);
    let name = &work(&shop, "echo 1 > till");
    let path = string(&publish(&shop, name)["worktree"]["path"]);
    more_work(&shop, name, "echo 2 > till");
    forge.push("main", "echo 1 > news && git add . && git commit -m News");
    forge.merge(SQUASH);
    let script = format!(
        r#"echo >> ~/calls; test "$(wc -l < ~/calls)" != "$KILL_AT" || {{ kill -9 $PPID; exit 1; }}; exec {} "$@""#,
        which::which("git").unwrap().display()
    );
    executable(&shop, shop.top.join("shim/git"), &script);
    shop.put_on_path(&shop.top.join("shim"));
    let kills = (1..).step_by(3).take_while(|call: &usize| {
        shop.write(shop.home.join("calls"), "");
        let mut command = shop.command(crate::support::ANVIL);
        command.args(["worktrees", "pull-request", name]).env("KILL_AT", call.to_string());
        command.output().unwrap().status.code().is_none()
    });
    assert!(kills.count() > 5);
    assert_eq!((status(&shop), changed_files(&shop, name)), (json!("ready"), vec!["till".into()]));
    assert_eq!(["till", "news"].map(|file| shop.read(format!("{path}/{file}"))), ["2\n", "1\n"]);
    assert_eq!(
        shop.ok(&["approvals", "audit"]).to_string().matches("integration.landed").count(),
        1
    );
}

#[test]
fn a_task_that_changes_anothers_lines_is_published_once_that_is_merged() {
    let (shop, forge) = project(Kind::Github);
    let add = |args: &[&str]| string(&shop.ok(&[&["tasks", "add"], args].concat())["task"]["name"]);
    let first = &add(&["First\nRUN echo 1 > till", "--agent", "sh"]);
    let second = &add(&["Second\nRUN echo 2 >> till", "--after", first]);
    shop.ok(&["tasks", "wait"]);
    publish(&shop, first);
    shop.fails(&["worktrees", "publish", second], "BUILDS_ON_UNCOMMITTED");
    let merged = forge.merge(SQUASH);
    let branch = string(&publish(&shop, second)["pullRequest"]["branch"]);
    assert_eq!(forge.git(&["rev-parse", &format!("{branch}^")]), merged);
    assert_eq!(forge.git(&["show", &format!("{branch}:till")]), "1\n2");
}
