//! The rule by which `gc` prunes Anvil's refs.

use serde_json::json;

use super::*;

fn refs(shop: &Scratch, work: &Work) -> usize {
    let (reviews, saved) = (
        format!("refs/anvil/reviews/{}", work.name),
        format!("refs/anvil/discarded/{}", work.name),
    );
    shop.git(&["for-each-ref", &reviews, &saved]).lines().count()
}

fn names(answer: &Value, list: &str) -> Vec<String> {
    answer["refs"][list].as_array().unwrap().iter().map(|it| string(&it["name"])).collect()
}

fn landed(shop: &Scratch, line: &str) -> Work {
    let work = work(shop, line);
    shop.ok(&["worktrees", "integrate", &work.name]);
    work
}

/// Moves the notice that `gc` gave of a worktree into the past.
fn age_notice(shop: &Scratch, work: &Work, days: i64) {
    let file = shop.store_dir().join("pruning").join(&work.name);
    let mut note: Value = serde_json::from_str(&shop.read(&file)).unwrap();
    note["notice"][0] = json!(
        jiff::Timestamp::now()
            .checked_sub(jiff::SignedDuration::from_hours(24 * days))
            .unwrap()
            .to_string()
    );
    shop.write(file, note.to_string());
}

#[test]
fn landed_work_goes_thirty_days_after_gc_has_said_so() {
    let shop = project(&[]);
    let done = work(&shop, "echo 0 > done");
    shop.write(done.path.join("done"), "1\n");
    shop.ok(&["worktrees", "harvest", &done.name]);
    shop.ok(&["worktrees", "integrate", &done.name]);
    shop.ok(&["worktrees", "discard", &done.name]);
    assert_eq!(names(&shop.ok(&["worktrees", "gc", "--dry-run"]), "expiring"), [&*done.name]);
    assert!(!shop.store_dir().join("pruning").exists(), "a dry run starts no clock");
    assert!(shop.ok(&["worktrees", "gc"])["refs"]["expiring"][0]["expiresAt"].is_string());
    age_notice(&shop, &done, 29);
    assert_eq!(names(&shop.ok(&["worktrees", "gc"]), "expiring"), [&*done.name]);

    age_notice(&shop, &done, 31);
    shop.ok(&["worktrees", "restore", &done.name]);
    assert_eq!(
        names(&shop.ok(&["worktrees", "gc"]), "expiring"),
        [&*done.name],
        "use starts it anew"
    );
    age_notice(&shop, &done, 31);
    let (plan, count) = (shop.ok(&["worktrees", "gc", "--dry-run"]), refs(&shop, &done));
    assert_eq!((plan["refs"]["pruned"][0]["refs"].as_array().unwrap().len(), count), (5, 5));
    assert!(
        crate::support::text(&shop.anvil(&["worktrees", "gc"]).stdout).contains("pruned 5 refs")
    );
    assert_eq!(refs(&shop, &done), 0);
    assert_eq!(
        shop.ok(&["worktrees", "gc"])["refs"],
        json!({ "pruned": [], "expiring": [], "retained": [] })
    );

    shop.git(&["reflog", "expire", "--expire=now", "--all"]);
    shop.git(&["gc", "--quiet", "--prune=now"]);
    for (command, code) in [("restore", "NOTHING_TO_RESTORE"), ("diff", "REVIEW_NOT_FOUND")] {
        let problem = shop.fails(&["worktrees", command, &done.name], code);
        assert!(string(&problem["message"]).contains("has pruned"), "{problem}");
    }
    shop.ok(&["sessions", "show", &done.name]);

    shop.ok(&["worktrees", "undo", &done.name]);
    configure(&shop, "[worktree]\nkeep_days = 0");
    assert_eq!(names(&shop.ok(&["worktrees", "gc"]), "retained"), [&*done.name]);
    shop.ok(&["worktrees", "restore", &done.name]);
    shop.fails(&["sessions", "rewind", &done.name, "--review", "1"], "REVIEW_NOT_FOUND");
    shop.ok(&["worktrees", "integrate", &done.name]);
    assert_eq!(shop.read("done"), "1\n");
}

#[test]
fn an_undo_names_a_landed_commit_that_the_user_has_purged_since() {
    let shop = project(&[]);
    configure(&shop, "[worktree]\nkeep_days = 0");
    let done = landed(&shop, "echo 1 > done");
    shop.ok(&["worktrees", "gc"]);
    shop.ok(&["worktrees", "gc"]);
    shop.git(&["reset", "--quiet", "--hard", "HEAD~"]);
    shop.git(&["reflog", "expire", "--expire=now", "--all"]);
    shop.git(&["gc", "--quiet", "--prune=now"]);
    let problem = shop.fails(&["worktrees", "undo", &done.name], "NOTHING_TO_UNDO");
    assert!(string(&problem["message"]).contains("no longer has"), "{problem}");
}

#[test]
fn what_is_unlanded_or_needed_stays() {
    let shop = project(&[(".gitignore", "*.db\n")]);
    configure(&shop, "[worktree]\nkeep_days = 0");
    let open = work(&shop, "echo 1 > open");
    let unlanded = work(&shop, "echo 1 > unlanded");
    let aside = landed(&shop, "echo 1 > aside; echo 1 > local.db");
    let edited = landed(&shop, "echo 1 > edited");
    shop.write(edited.path.join("later"), "in no review");
    let undone = landed(&shop, "echo 1 > undone");
    for work in [&unlanded, &aside, &edited, &undone] {
        shop.ok(&["worktrees", "discard", &work.name]);
    }
    shop.ok(&["worktrees", "undo", &undone.name]);
    let done = landed(&shop, "echo 1 > done");
    shop.git(&["update-ref", "refs/anvil/discarded/stranger", "HEAD"]);
    let counts =
        || [&open, &unlanded, &aside, &edited, &undone, &done].map(|it| refs(&shop, it) > 0);

    assert_eq!(names(&shop.ok(&["worktrees", "gc"]), "pruned"), [""; 0], "not as it is discarded");
    assert_eq!(names(&shop.ok(&["worktrees", "gc"]), "pruned"), [&*done.name]);
    assert_eq!(counts(), [true, true, true, true, true, false]);

    configure(&shop, "[worktree]\nkeep_unlanded_days = 0");
    shop.ok(&["worktrees", "gc"]);
    assert_eq!(counts(), [true, false, true, false, false, false]);
    shop.git(&["rev-parse", "--verify", "refs/anvil/discarded/stranger"]);
}

#[test]
fn what_a_task_may_start_from_stays_until_it_is_done() {
    let shop = project(&[]);
    configure(&shop, "[worktree]\nkeep_days = 0\nkeep_unlanded_days = 0");
    let (base, gate) = (head(&shop), shop.top.join("gate"));
    let add = |goal: &str, options: &[&str]| {
        let added = shop.ok(&[&["tasks", "add", goal, "--agent", "sh"], options].concat());
        shop.json(&["tasks", "wait"]);
        string(&added["tasks"][0]["name"])
    };
    let first = add("echo 1 > first", &["--base", &base]);
    let second = add(&format!("test -e '{}'", gate.display()), &["--after", &first]);
    shop.ok(&["worktrees", "discard", &first]);
    let both = [first.clone(), format!("base {}", &base[..8])];
    assert_eq!(names(&shop.ok(&["worktrees", "gc"]), "retained"), both);

    shop.write(gate, "");
    shop.ok(&["worktrees", "restore", &first]);
    shop.ok(&["tasks", "retry", &second]);
    shop.ok(&["tasks", "wait"]);
    shop.ok(&["worktrees", "discard", &first]);
    assert_eq!(names(&shop.ok(&["worktrees", "gc"]), "pruned"), both);
}
