//! Creating a worktree, and what a harvest records of it.

use serde_json::json;

use super::*;

#[test]
fn a_harvest_takes_committed_uncommitted_and_new_files_even_after_a_failure() {
    let scratch = project(&[("a", "1\n"), ("b", "1\n"), ("gone", "gone\n")]);
    test_with(&scratch, "grep 2 a");
    let work =
        work(&scratch, "echo 2 > a; git commit -qam a; echo 2 > b; echo new > c; rm gone; exit 3");
    assert_eq!(work.answer["session"]["status"], "failed");
    assert_eq!(work.answer["worktree"]["status"], "ready");
    assert_eq!(files(&work.answer), ["modified a", "modified b", "added c", "deleted gone"]);
    let (review, tests) = (&work.answer["review"], &work.answer["review"]["tests"]);
    assert_eq!((&review["base"], &review["stale"]), (&json!(head(&scratch)), &json!(false)));
    assert_eq!(
        (&tests["status"], &tests["exitCode"], &tests["output"]),
        (&json!("passed"), &json!(0), &json!("2\n"))
    );

    let events = scratch.events(&work.name);
    let count = |kind| events.iter().filter(|event| event["type"] == kind).count();
    assert_eq!((count("artifact.created"), count("runtime.harvest.recorded")), (4, 1));
    assert_eq!(scratch.git(&["status", "--porcelain"]), "");

    scratch.git(&["gc", "--quiet", "--prune=now"]);
    assert_eq!(scratch.git(&["show", &format!("{}:c", string(&review["tree"]))]), "new");
}

#[test]
fn copies_and_what_set_up_and_tests_write_are_no_part_of_the_patch() {
    let scratch = project(&[(".gitignore", ".env\n"), ("log", "")]);
    scratch.write(".env", "KEY=1\n");
    configure(
        &scratch,
        "[worktree]\ncopy = ['.env']\nsetup = 'echo x >> deps'\n[commands]\ntest = 'echo ran >> log; touch report'",
    );
    let work = work(&scratch, "cat .env deps > seen; : > .gitignore");
    assert_eq!(scratch.read(work.path.join("seen")), "KEY=1\nx\n");
    assert_eq!(work.answer["review"]["tests"]["wrote"], json!(["log", "report"]));

    let again = scratch.ok(&["sessions", "send", &work.name, "true", "--wait"]);
    assert_eq!(files(&again), ["modified .gitignore", "added seen"]);
    assert_eq!(flags(&again), ["writtenByTests log"]);
    assert_eq!(again["review"]["stale"], false);
    assert_eq!(scratch.read(work.path.join("deps")), "x\n");
}

#[test]
fn a_failed_set_up_keeps_the_agent_from_starting_until_it_is_mended() {
    let scratch = project(&[]);
    configure(&scratch, "[worktree]\nsetup = 'echo no compiler; exit 7'");
    let work = work(&scratch, "touch ran");
    let reason = string(&work.answer["session"]["reason"]);
    assert!(reason.contains("exited with 7\n  no compiler"), "{reason}");
    assert!(!work.path.join("ran").exists());

    configure(&scratch, "[worktree]\nsetup = 'touch ready'");
    assert_eq!(
        files(&scratch.ok(&["sessions", "send", &work.name, "cp ready ran", "--wait"])),
        ["added ran"]
    );
}

#[test]
fn a_review_goes_stale_when_the_worktree_moves_on() {
    let scratch = project(&[]);
    test_with(&scratch, "test ! -e late");
    let work = work(&scratch, "touch early");
    scratch.write(work.path.join("late"), "");
    let shown = scratch.ok(&["sessions", "show", &work.name]);
    assert_eq!(
        (&shown["review"]["stale"], files(&shown)),
        (&json!(true), vec!["added early".into()])
    );

    let harvested = scratch.ok(&["worktrees", "harvest", &work.name]);
    assert_eq!(
        (&harvested["review"]["stale"], &harvested["review"]["tests"]["status"]),
        (&json!(false), &json!("failed"))
    );
    assert_eq!(files(&harvested), ["added early", "added late"]);
}

#[test]
fn tests_that_hang_time_out() {
    let scratch = project(&[]);
    configure(&scratch, "[commands]\ntest = 'sleep 600'\n[limits]\ncommand_seconds = 1");
    assert_eq!(work(&scratch, "touch a").answer["review"]["tests"]["status"], "timedOut");
}

#[test]
fn the_context_block_is_stripped_and_damage_is_flagged() {
    let scratch = project(&[("AGENTS.md", "Own text")]);
    scratch.script_runtime(
        "reader",
        SHELL,
        "context = { mode = 'project-file', path = 'AGENTS.md' }",
    );
    let run = |line| work_of(scratch.ok(&["run", "reader", line]));

    assert_eq!(
        files(&run("grep -q anvil:context AGENTS.md; git commit -qam context").answer),
        [""; 0]
    );
    let edited = run("echo ', and more' >> AGENTS.md");
    assert_eq!(scratch.read(edited.path.join("AGENTS.md")), "Own text, and more\n");
    let damaged = run("tail -n +2 AGENTS.md > x; mv x AGENTS.md");
    assert_eq!(flags(&damaged.answer), ["contextDamaged AGENTS.md"]);
}

#[test]
fn secrets_and_nested_repositories_are_flagged() {
    let mut scratch = project(&[]);
    scratch.set_env("SHOP_API_KEY", "correct-horse-battery");
    let work = work(
        &scratch,
        "printf 'correct-horse-%s' battery > key; git init -q vendor; touch vendor/work",
    );
    assert_eq!(flags(&work.answer), ["secret key", "nestedRepository vendor"]);
    assert_eq!(files(&work.answer), ["added key"]);
}

#[test]
fn a_replaced_git_file_runs_nothing_and_loses_nothing() {
    let scratch = project(&[]);
    let witness = scratch.top.join("ran");
    let line = format!(
        "rm .git; git init -q; git config core.fsmonitor 'touch {}'; echo 1 > a",
        witness.display()
    );
    let work = work(&scratch, &line);
    for command in ["diff", "integrate", "discard"] {
        scratch.ok(&["worktrees", command, &work.name]);
    }
    assert_eq!(
        (scratch.read("a"), witness.exists(), work.path.exists()),
        ("1\n".into(), false, false)
    );
}

#[test]
fn what_the_agent_merged_from_its_target_is_not_its_change() {
    let scratch = project(&[]);
    let work = work(&scratch, "touch own; git add own; git commit -qm own");
    scratch.commit(&[("theirs", "1\n")]);
    let merged =
        scratch.ok(&["sessions", "send", &work.name, "git merge -q --no-edit main", "--wait"]);
    assert_eq!(
        (files(&merged), &merged["review"]["base"]),
        (vec!["added own".into()], &json!(head(&scratch)))
    );
}

#[test]
fn a_bad_start_leaves_nothing_half_made() {
    let run = ["run", "mock", "try"];
    let scratch = Scratch::without_git();
    scratch.fails(&run, "NOT_A_REPOSITORY");
    scratch.git(&["init", "-q", "-b", "main"]);
    scratch.fails(&run, "NO_COMMITS");

    std::os::unix::fs::symlink("../home", scratch.repo.join("docs")).unwrap();
    scratch.git(&["add", "docs"]);
    scratch.commit(&[]);
    scratch.fails(&["run", "mock", "try", "--base", "nowhere"], "BASE_NOT_FOUND");
    for (id, path) in [("up", "../AGENTS.md"), ("linked", "docs/AGENTS.md")] {
        scratch.script_runtime(
            id,
            "true",
            &format!("context = {{ mode = 'project-file', path = '{path}' }}"),
        );
        scratch.fails(&["run", id, "try"], "INVALID_CONTEXT_PATH");
    }
    configure(&scratch, "[worktree]\ncopy = ['/etc/*']");
    scratch.fails(&run, "INVALID_COPY_GLOB");

    assert_eq!(scratch.ok(&["sessions", "list"])["sessions"], json!([]));
    assert_eq!(scratch.git(&["for-each-ref", "--format=%(refname)"]), "refs/heads/main");
    assert!(!scratch.top.join("shop.anvil-worktrees").exists());
}

#[test]
fn a_secret_that_only_a_cell_names_is_masked_in_a_later_harvest_and_an_integration() {
    let (mut scratch, secret) = (Scratch::new(), "quokkaquokka77zz");
    scratch.set_env("PIN", secret);
    scratch.write(
        "cell.toml",
        "[agents.ops]
         name = 'ops'
         model = { provider = 'local', model = 'stub', options.script = [{ tool = 'note' }] }
         capabilities = { filesystem = 'read-write', secrets = 'read' }
         tools = [{ name = 'note', command = ['sh', '-c', 'echo code $PIN > a.txt'] }]
         [capabilities]
         secrets = ['PIN']",
    );
    scratch.ok(&["agents", "invoke", "ops", "--input", "work", "--sandbox", "worktree"]);
    test_with(&scratch, "cat a.txt; false");
    let harvested = scratch.ok(&["worktrees", "harvest", "work"]);
    assert_eq!(flags(&harvested), ["secret a.txt"]);
    assert_eq!(string(&harvested["review"]["tests"]["output"]).trim(), "code [redacted]");
    let refused = scratch.fails(&["worktrees", "integrate", "work"], "TESTS_FAILED").to_string();
    assert!(refused.contains("code [redacted]"), "{refused}");
}
