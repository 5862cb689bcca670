//! The list, its detail, and attempts side by side.

use std::time::Duration;

use super::*;
use crate::sessions::api::Usage;
use crate::tui::harness::assert_screen;

fn busy_project(width: u16, height: u16) -> Harness {
    let tests = Tests {
        status: TestStatus::Failed,
        exit_code: Some(101),
        baseline: Some(TestStatus::Passed),
        output: "running 2 tests\ntest login ... FAILED\n".into(),
        ..review(fix()).tests
    };
    let (passing, failing) =
        (review(fix()), Review { flags: vec![secret()], tests, ..review(fix()) });
    let mut rows = vec![
        row("old-idea", WorktreeStatus::Discarded, Some(&passing)),
        row("fix-auth", WorktreeStatus::Ready, Some(&failing)),
        row("bump-deps", WorktreeStatus::Integrated, Some(&passing)),
        row("add-search", WorktreeStatus::Active, None),
        row("tidy-logs", WorktreeStatus::Ready, Some(&Review { stale: true, ..passing.clone() })),
    ];
    rows[1].worktree.conflicts = vec![Conflict {
        a: "fix-auth".into(),
        b: "main".into(),
        a_name: "fix-auth".into(),
        b_name: "main".into(),
        paths: vec!["src/auth.rs".into()],
    }];
    let disk: Vec<_> = rows[1..].iter().map(|row| (row.session.id.clone(), 12_u64 << 20)).collect();
    let mut ui = Harness::new(width, height);
    ui.press("5").answer("worktrees", rows).answer("review", Some(failing)).answer("disk", disk);
    ui
}

#[test]
fn the_summary_has_the_addresses_of_its_own_services() {
    use crate::services::api::{ServiceStatus, StartServices};
    use crate::tui::tabs::samples::service;
    let mut ui = listed(Harness::new(80, 24), &review(fix()));
    let all = [("fix-auth", "web", 12_340), ("add-search", "web", 15_000)];
    ui.answer("services", Vec::from(all.map(|it| service(it, ServiceStatus::Running))));
    ui.shows("Services  ▶ web http://localhost:12340").hides("15000");
    ui.press("&").sends(StartServices { session: session_id("fix-auth"), name: None });
}

#[test]
fn an_agent_that_changed_nothing_is_not_offered_a_fix() {
    let mut idle = review(Vec::new());
    (idle.tests.status, idle.tests.baseline) = (TestStatus::Failed, Some(TestStatus::Failed));
    let mut ui = Harness::new(80, 24);
    ui.press("5").answer("worktrees", vec![row("look", WorktreeStatus::Ready, Some(&idle))]);
    ui.answer("review", Some(idle)).shows("They fail on the base too");
    assert!(ui.press("F").shows("no failing tests to fix").changes().is_empty());
}

#[test]
fn the_list_shows_tests_flags_conflicts_and_disk_use() {
    let mut ui = busy_project(80, 24);
    assert_screen!("worktrees", ui.screen());
    assert_screen!("worktrees_wide", ui.resize(130, 32).screen());
    ui.survives_any_size().press("t").shows("Tests of fix-auth").shows("running 2 tests");
    ui.survives_any_size();
}

#[test]
fn disk_use_is_measured_again_once_a_minute() {
    let rows = || vec![row("fix-auth", WorktreeStatus::Ready, None)];
    let mebibytes = |count: u64| vec![(session_id("fix-auth"), count << 20)];
    let mut ui = Harness::new(80, 24);
    ui.press("5").answer("worktrees", rows()).answer("disk", mebibytes(1)).shows("1.0 MiB");
    assert!(!ui.wait(Duration::from_secs(30)).answer("worktrees", rows()).is_waiting_for("disk"));
    ui.wait(Duration::from_secs(31)).answer("worktrees", rows()).answer("disk", mebibytes(9));
    ui.shows("9.0 MiB").hides("1.0 MiB");
}

#[test]
fn clearing_up_lists_what_goes_and_says_why_the_rest_stays() {
    let worktree = |name: &str, reason: &str| Collected {
        session_id: session_id(name),
        name: name.into(),
        reason: reason.into(),
        disk_bytes: 12 << 20,
        warnings: Vec::new(),
    };
    let kept = vec![worktree("tidy-logs", "it has newer changes")];
    let mut plan = Collection { dry_run: true, kept, ..Collection::default() };
    let mut ui = busy_project(80, 24);
    ui.press("C").answer("Finding work", plan.clone()).survives_any_size();
    ui.shows("Nothing to remove").shows("tidy-logs: it has newer changes").press("enter");
    assert_eq!(ui.changes(), [""; 0]);

    plan.removed.push(worktree("bump-deps", "its work has landed"));
    ui.press("C").answer("Finding work", plan).survives_any_size();
    ui.shows("Remove 1 worktree and free 12.0 MiB?").shows("its work has landed");
    assert_eq!(ui.press("enter").changes(), ["Removing worktrees"]);
    ui.sends(CollectWorktrees);
}

#[test]
fn the_spare_alone_is_worth_collecting_unless_it_is_being_made() {
    let plan = |removed, reason: &str| {
        let (path, reason) = ("/trees/.spare".into(), reason.into());
        let spare = CollectedSpare { path, removed, reason, disk_bytes: 80 << 20 };
        Collection { dry_run: true, spare: Some(spare), ..Collection::default() }
    };
    let mut ui = busy_project(80, 24);
    ui.press("C").answer("Finding work", plan(false, "it is being made"));
    ui.shows("Nothing to remove").shows("The spare: it is being made").press("enter");

    ui.press("C").answer("Finding work", plan(true, "it holds no work")).survives_any_size();
    ui.shows("Remove the spare and free 80.0 MiB?").shows("80.0 MiB: it holds no work");
    ui.press("enter").sends(CollectWorktrees);
}

#[test]
fn clearing_up_asks_before_it_prunes_refs() {
    let refs = [("refs/anvil/discarded/old".to_owned(), ObjectId::default())];
    let saved =
        SavedRefs { reason: "it has landed".into(), ..SavedRefs::new(None, "old".into(), &refs) };
    let refs = Pruning { pruned: vec![saved], ..Pruning::default() };
    let plan = Collection { refs, ..Collection::default() };
    let mut ui = busy_project(80, 24);
    ui.press("C").answer("Finding work", plan.clone()).survives_any_size();
    ui.shows("Prune 1 ref?").shows("1 ref: it has landed").press("enter");
    ui.answer("Removing worktrees", plan.clone()).shows("Pruned 1 ref");

    let other = |number| Collected {
        session_id: session_id(&format!("other-{number}")),
        name: format!("other-{number}"),
        reason: "it holds work".into(),
        disk_bytes: 0,
        warnings: Vec::new(),
    };
    let plan = Collection { removed: vec![other(0)], kept: (1..50).map(other).collect(), ..plan };
    ui.press("C").answer("Finding work", plan);
    ui.shows("Prune 1 ref, and remove 1 worktree?").shows("to prune for good").shows("other-0");
    ui.shows("other-3 and 46 more: it holds work");
}

#[test]
fn an_empty_list_says_what_to_press() {
    Harness::new(80, 24)
        .press("5")
        .shows("Loading")
        .answer("worktrees", Vec::<WorktreeRow>::new())
        .shows("Press n");
}

#[test]
fn conflicts_are_predicted_again_while_the_tab_is_open_but_not_at_every_event() {
    let rows = || vec![row("fix-auth", WorktreeStatus::Ready, None)];
    let mut ui = listed(Harness::new(80, 24), &review(fix()));
    ui.answer("conflicts", Vec::<Conflict>::new()).store_changed().answer("worktrees", rows());
    assert!(!ui.is_waiting_for("conflicts"));
    assert!(
        ui.wait(Duration::from_secs(6)).answer("worktrees", rows()).is_waiting_for("conflicts")
    );
    assert_eq!(ui.press("u").changes(), ["Updating fix-auth"]);
}

#[test]
fn a_discard_names_its_target_and_warns_about_ignored_files() {
    let mut ui = busy_project(80, 24);
    ui.press("D")
        .answer("Looking through", Leftovers { kept: vec![".env".into()], lost: Vec::new() });
    assert_screen!("worktrees_discard", ui.screen());
    assert_eq!(ui.survives_any_size().changes(), [""; 0]);
    assert_eq!(ui.press("enter").changes(), ["Discarding fix-auth"]);
}

#[test]
fn each_action_says_why_it_is_not_possible() {
    let mut ui = busy_project(100, 24);
    ui.press("U").shows("Nothing of fix-auth is integrated").press("j D").shows("still working");
    ui.press("G i").shows("restore it first");
    ui.press("R k U").survives_any_size().shows("Takes c0ffee12 back from main");
    assert_eq!(ui.press("enter").changes(), ["Restoring old-idea", "Undoing bump-deps"]);
}

#[test]
fn attempts_stand_side_by_side_and_one_is_kept() {
    let attempt = |name: &str, agent: &str, tests, added, cost_usd| Attempt {
        session_id: session_id(name),
        name: name.into(),
        agent: agent.into(),
        status: SessionStatus::Idle,
        worktree_status: WorktreeStatus::Ready,
        tree: Some(ObjectId::new(name)),
        tests: Some(tests),
        size: DiffSize { files: 2, added, removed: 3 },
        flags: Vec::from_iter((added > 40).then(secret)),
        working_ms: 4_000_000 / added,
        usage: Usage { cost_usd, ..Usage::default() },
    };
    let mut first = row("fix-auth", WorktreeStatus::Ready, None);
    first.session.attempt_group = Some("group".into());
    let attempts = vec![
        attempt("fix-auth", "claude", TestStatus::Passed, 12, Some(0.42)),
        attempt("fix-auth-2", "codex", TestStatus::Failed, 5, None),
        attempt("fix-auth-3", "claude", TestStatus::Passed, 48, Some(0.31)),
    ];
    let mut ui = Harness::new(80, 24);
    ui.press("5").answer("worktrees", vec![first]).press("c").answer("attempts", attempts);
    assert_screen!("worktrees_compare", ui.screen());
    ui.survives_any_size().press("l l d enter").answer("between", fix()).settle();
    ui.shows("− fix-auth  + fix-auth-3").shows("self.expires").hides("integrate");
    let lost = vec!["fix-auth/target/".into()];
    ui.press("esc K").answer("Looking through", Leftovers { kept: Vec::new(), lost });
    ui.shows("Keep only fix-auth-3?").shows("Discards fix-auth, fix-auth-2.");
    ui.shows("fix-auth/target/ is ignored");
    assert_eq!(
        ui.survives_any_size().press("enter").changes().last().unwrap(),
        &"Keeping fix-auth-3"
    );
    ui.sends(KeepAttempt { session: session_id("fix-auth-3") });
}

#[test]
fn attempts_at_one_goal_are_not_shown_as_conflicting() {
    let mut rows = ["one", "two", "other"].map(|name| row(name, WorktreeStatus::Ready, None));
    let with = |name: &str| Conflict {
        a: session_id("one").to_string(),
        b: session_id(name).to_string(),
        a_name: "one".into(),
        b_name: name.into(),
        paths: vec!["a.rs".into()],
    };
    rows[0].worktree.conflicts = vec![with("two"), with("other")];
    rows[..2].iter_mut().for_each(|row| row.session.attempt_group = Some("group".into()));
    let mut ui = Harness::new(80, 24);
    ui.press("5").answer("worktrees", rows.to_vec()).shows("with other in").hides("with two");
}
