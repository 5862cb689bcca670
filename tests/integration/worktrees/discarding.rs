//! Nothing is lost: discard, restore and gc.

use serde_json::json;

use super::*;

#[test]
fn a_discarded_worktree_comes_back_whole() {
    let scratch = project(&[(".gitignore", ".env\n"), ("a", "1\n")]);
    scratch.write(".env", "KEY=1\n");
    configure(&scratch, "[worktree]\ncopy = ['.env']");
    let work = work(
        &scratch,
        "echo 2 > a; git commit -qam 'By the agent'; echo new > b; echo KEY=2 > .env",
    );
    scratch.write(work.path.join("after the harvest"), "late\n");

    let discarded = scratch.ok(&["worktrees", "discard", &work.name]);
    assert_eq!(discarded["worktree"]["status"], "discarded");
    assert!(string(&discarded["warnings"][0]).starts_with(".env was edited"));
    assert!(!work.path.exists());
    assert_eq!(scratch.git(&["branch", "--format=%(refname:short)"]), "main");
    assert_eq!(scratch.git(&["worktree", "list"]).lines().count(), 1);
    for command in ["discard", "integrate", "harvest", "update"] {
        scratch.fails(&["worktrees", command, &work.name], "WORKTREE_DISCARDED");
    }
    scratch.fails(&["sessions", "send", &work.name, "true"], "WORKTREE_DISCARDED");

    scratch.git(&["reflog", "expire", "--expire=now", "--all"]);
    scratch.git(&["gc", "--quiet", "--prune=now"]);
    assert_eq!(scratch.ok(&["worktrees", "restore", &work.name])["worktree"]["status"], "ready");
    let contents =
        ["a", "b", ".env", "after the harvest"].map(|path| scratch.read(work.path.join(path)));
    assert_eq!(contents, ["2\n", "new\n", "KEY=2\n", "late\n"]);
    assert_eq!(git_in(&scratch, &work.path, &["log", "-1", "--format=%s"]), "By the agent");
    scratch.fails(&["worktrees", "restore", &work.name], "NOTHING_TO_RESTORE");
}

#[test]
fn a_worktree_cannot_be_discarded_under_its_agent() {
    let scratch = project(&[]);
    test_with(&scratch, "true");
    let (name, path) = scratch.start("sh", "touch started; sleep 600");
    crate::support::eventually("the agent", || path.join("started").exists().then_some(()));
    scratch.fails(&["worktrees", "discard", &name], "SESSION_BUSY");
    let stopped = scratch.ok(&["sessions", "stop", &name]);
    assert_eq!(
        (files(&stopped), &stopped["review"]["tests"]["status"]),
        (vec!["added started".into()], &json!("skipped"))
    );
}

#[test]
fn gc_removes_only_what_has_landed() {
    let scratch = project(&[]);
    let [integrated, by_hand, edited, open] =
        ["touch one", "touch two", "touch three", "touch four"].map(|line| work(&scratch, line));
    scratch.ok(&["worktrees", "integrate", &integrated.name]);
    scratch.commit(&[("two", "")]);
    scratch.ok(&["worktrees", "integrate", &edited.name]);
    scratch.write(edited.path.join("more"), "");
    let mine = scratch.write(open.path.with_file_name("mine").join("file"), "");
    let listed = scratch.ok(&["worktrees", "list"]);
    assert!(
        listed["worktrees"].as_array().unwrap().iter().all(|it| it["diskBytes"].as_u64() > Some(0))
    );

    let present = || [&integrated, &by_hand, &edited, &open].map(|work| work.path.exists());
    let planned = scratch.ok(&["worktrees", "gc", "--dry-run"]);
    assert_eq!(present(), [true; 4]);
    assert_eq!(scratch.ok(&["worktrees", "gc"])["removed"], planned["removed"]);
    assert_eq!(present(), [false, false, true, true]);
    assert!(mine.exists());
}
