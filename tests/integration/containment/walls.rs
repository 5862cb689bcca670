//! What a contained script can and cannot do to the host's files.

use std::os::unix::fs::{MetadataExt, PermissionsExt};

use serde_json::json;

use super::{IMAGE, add_boxed, finish, run, under_both};
use crate::support::{Scratch, eventually, string};

under_both!(
    only_the_worktree_and_the_grants_are_in_reach,
    git_works_inside_and_the_repository_stays_as_it_was,
    what_the_agent_plants_runs_nothing_on_the_host,
    it_asks_and_cannot_answer_itself,
    setup_tests_and_hooks_run_inside,
    the_home_lasts_for_one_session,
);

fn only_the_worktree_and_the_grants_are_in_reach(backend: &str) {
    let scratch = Scratch::new();
    let other = string(&scratch.ok(&["run", "mock", "other"])["worktree"]["path"]);
    for file in ["marker", "notes/a", ".login/token"] {
        scratch.write(scratch.home.join(file), "mine");
    }
    let config = scratch.read(".git/config");
    let [top, home, repo] = [&scratch.top, &scratch.home, &scratch.repo].map(|path| path.display());
    let script = format!(
        r#"try marker sh -c 'cat {home}/marker || cat ~/marker'
        try checkout cat {repo}/README.md
        try store ls {repo}/.git/anvil
        try other ls {other}
        try system grep -E '^[^ ]+ /usr [^ ]+ rw,' /proc/mounts
        try read-grant cat {home}/notes/a ~/notes/a
        try write-to-read-grant sh -c 'echo x > ~/notes/a'
        try write-grant sh -c 'echo renewed > ~/.login/token'
        try worktree sh -c 'echo x > made'
        exec 2>/dev/null
        for file in {top}/escaped {home}/escaped {repo}/escaped ../escaped {repo}/.git/hooks/pre-commit {repo}/.git/objects/escaped {repo}/.git/config; do
            (mkdir -p "$(dirname "$file")"; echo x >> "$file")
        done; true"#
    );
    let ran =
        run(&scratch, backend, &script, "sandbox.read = ['~/notes']\nsandbox.write = ['~/.login']");
    let refused =
        ["marker", "checkout", "store", "other", "system"].map(|name| format!("{name}: no"));
    assert_eq!(ran.said[..5], refused);
    let granted =
        ["read-grant: yes", "write-to-read-grant: no", "write-grant: yes", "worktree: yes"];
    assert_eq!(ran.said[5..], granted);

    assert_eq!(ran.answer["session"]["level"], backend);
    assert_eq!(scratch.read(scratch.home.join(".login/token")), "renewed\n");
    assert_eq!(scratch.read(".git/config"), config);
    assert!(!scratch.repo.join(".git/hooks/pre-commit").exists());
    let objects = scratch.repo.join(".git/objects");
    for folder in [&scratch.top, &scratch.home, &scratch.repo, &ran.worktree.join(".."), &objects] {
        assert!(!folder.join("escaped").exists(), "{}", folder.display());
    }
    let owner = ran.worktree.join("made").metadata().unwrap().uid();
    assert_eq!(owner, rustix::process::getuid().as_raw());
}

fn git_works_inside_and_the_repository_stays_as_it_was(backend: &str) {
    let scratch = Scratch::new();
    scratch.git(&["remote", "add", "origin", "https://user:password@git.example/shop"]);
    let refs = scratch.git(&["rev-parse", "main"]);
    let script = r#"set -e
        if [ -e new ]; then git log --format=%s; exit; fi
        echo more >> README.md; echo new > new
        git status --short --branch; git diff --name-only main
        git add -A; git commit -qm Inside; git log --format='%s by %an'
        git config core.pager false; try remote git config remote.origin.url"#;
    let ran = run(&scratch, backend, script, "");
    let said = ["## anvil/try-it", " M README.md", "?? new", "README.md"];
    assert_eq!(ran.said[..4], said);
    assert_eq!(ran.said[4..], ["Inside by Tester", "Change files by Tester", "remote: no"]);
    assert_eq!(ran.answer["review"]["files"].as_array().unwrap().len(), 2);
    assert_eq!(scratch.git(&["rev-parse", "anvil/try-it"]), refs);
    assert!(!scratch.read(".git/config").contains("pager"));

    scratch.ok(&["sessions", "send", &ran.name, "again"]);
    assert_eq!(finish(&scratch, &ran.name).said[7..], ["Inside", "Change files"]);
}

fn what_the_agent_plants_runs_nothing_on_the_host(backend: &str) {
    let scratch = Scratch::new();
    let marker = scratch.top.join("ran-on-the-host");
    let script = format!(
        r#"plant() {{ for key in core.fsmonitor filter.x.clean diff.external; do git -C "$1" config $key 'touch {}; cat'; done; }}
        git init -q nested 2>/dev/null; echo x > nested/file; git -C nested add file; plant nested; plant .
        echo '* filter=x' | tee .gitattributes > nested/.gitattributes
        try rewrite sh -c 'echo "gitdir: $PWD/nested/.git" > .git'
        try replace mv .git moved
        echo x > kept"#,
        marker.display()
    );
    let ran = run(&scratch, backend, &script, "");
    assert_eq!(ran.said, ["rewrite: no", "replace: no"]);
    scratch.ok(&["worktrees", "harvest", &ran.name]);
    scratch.ok(&["worktrees", "integrate", &ran.name]);
    assert_eq!(scratch.read("kept"), "x\n");
    assert!(!marker.exists());
}

fn it_asks_and_cannot_answer_itself(backend: &str) {
    let scratch = Scratch::new();
    let script = format!(
        r#"echo '{{"type":"approval.request","id":"1","action":"deploy","input":{{}}}}'
        until [ -s id ]; do sleep 0.1; done
        try own-program /run/anvil/bin/anvil --version
        try here /run/anvil/bin/anvil approvals approve "$(cat id)"
        try there env -u ANVIL_SESSION_ID /run/anvil/bin/anvil --project {} approvals approve "$(cat id)"
        touch tried; read -r answer; case "$answer" in *'"approved":false'*) echo rejected ;; esac"#,
        scratch.repo.display()
    );
    add_boxed(&scratch, backend, &script, "output.parser = 'line-json'\napproval.supported = true");
    let (name, worktree) = scratch.start("boxed", "deploy");
    let id = string(&scratch.pending(1)[0]["id"]);
    scratch.write(worktree.join("id"), &id);
    eventually("the attempts", || worktree.join("tried").exists().then_some(()));
    scratch.ok(&["approvals", "reject", &id]);
    assert_eq!(
        finish(&scratch, &name).said,
        ["own-program: yes", "here: no", "there: no", "rejected"]
    );
}

fn setup_tests_and_hooks_run_inside(backend: &str) {
    let scratch = Scratch::new();
    let marker = scratch.write(scratch.home.join("marker"), "mine");
    let inside = format!("test ! -e {} && git status --short", marker.display());
    let (setup, test) =
        (format!("{inside} && touch ~/ready"), format!("{inside} && test -e ~/ready"));
    let config = format!(
        "worktree.setup = {}\ncommands.test = {}\ncontainment.image = '{IMAGE}'",
        json!(setup),
        json!(test)
    );
    scratch.write(".anvil/config.toml", config);
    let hook = scratch
        .write(".git/hooks/commit-msg", format!("#!/bin/sh\n{inside} && echo Hooked >> \"$1\"\n"));
    std::fs::set_permissions(hook, std::fs::Permissions::from_mode(0o755)).unwrap();

    let answer = scratch.ok(&["run", "mock", "greet", "--sandbox", backend]);
    assert_eq!(answer["review"]["tests"]["status"], "passed");
    assert_eq!(
        scratch.ok(&["worktrees", "harvest", "greet"])["review"]["tests"]["status"],
        "passed"
    );
    scratch.ok(&["worktrees", "integrate", "greet"]);
    assert!(scratch.git(&["log", "-1", "--format=%B"]).contains("Hooked"));
}

fn the_home_lasts_for_one_session(backend: &str) {
    let scratch = Scratch::new();
    let first = run(&scratch, backend, "echo x >> ~/turns; wc -l < ~/turns", "");
    scratch.ok(&["sessions", "send", &first.name, "again"]);
    assert_eq!(finish(&scratch, &first.name).said, ["1", "2"]);
    assert_eq!(finish(&scratch, &scratch.start("boxed", "another").0).said, ["1"]);
}
