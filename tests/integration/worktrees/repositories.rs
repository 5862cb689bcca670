//! The same story on repositories and configurations of every kind.

use super::*;

/// Edits `a` in two places while the target moves, then goes through every way in and out.
/// Returns the patch that was shown.
fn story(scratch: &Scratch) -> Vec<u8> {
    scratch.commit(&[("in/a", &lines(&[]))]);
    add_shell(scratch);
    test_with(scratch, "grep -q last in/a");
    let work = work(
        scratch,
        &format!("cd in; {}; {}; echo > é", replace("a", "1", "first"), replace("a", "30", "last")),
    );
    assert_eq!(files(&work.answer), ["modified in/a", "added in/é"]);
    let patch = scratch.anvil(&["worktrees", "diff", &work.name]).stdout;
    scratch.commit(&[("in/a", &lines(&[(15, "user")]))]);
    for command in [
        &["integrate", "--only", "in/a:2"][..],
        &["discard"],
        &["restore"],
        &["integrate"],
        &["undo"],
        &["integrate"],
    ] {
        scratch.ok(&[&["worktrees", command[0], &work.name], &command[1..]].concat());
    }
    assert_eq!(scratch.read("in/a"), lines(&[(1, "first"), (15, "user"), (30, "last")]));
    assert_eq!(scratch.git(&["status", "--porcelain"]), "");
    assert_eq!(git_in(scratch, &work.path, &["status", "--porcelain"]), "");
    scratch.ok(&["worktrees", "gc"]);
    assert!(!work.path.exists());
    assert_tidy(scratch);
    patch
}

#[test]
fn the_users_git_configuration_changes_nothing() {
    let scratch = Scratch::new();
    let settings = "diff.noprefix=true diff.context=20 diff.interHunkContext=40 diff.algorithm=patience diff.external=false \
        diff.renames=false diff.mnemonicPrefix=true color.ui=always core.abbrev=5 core.quotePath=false core.splitIndex=true \
        core.untrackedCache=true index.version=4 status.showUntrackedFiles=no merge.ff=false merge.autoStash=true \
        merge.verifySignatures=true merge.default=binary branch.autoSetupMerge=always branch.main.mergeOptions=--squash \
        submodule.recurse=true apply.whitespace=fix safe.bareRepository=explicit log.showSignature=true";
    for (key, value) in settings.split_whitespace().filter_map(|setting| setting.split_once('=')) {
        scratch.git(&["config", "--global", key, value]);
    }
    assert_eq!(
        crate::support::text(&story(&scratch)),
        crate::support::text(&story(&Scratch::new()))
    );
}

fn initialised_with(option: &str) -> Scratch {
    let scratch = Scratch::without_git();
    scratch.git(&["init", "-q", "-b", "main", option]);
    scratch
}

#[test]
fn sha256_works() {
    story(&initialised_with("--object-format=sha256"));
}

#[test]
#[ignore = "needs git 2.45"]
fn reftable_works() {
    story(&initialised_with("--ref-format=reftable"));
}

#[test]
fn a_shallow_partial_clone_works() {
    let scratch = Scratch::new();
    scratch.commit(&[("out/b", "1\n")]);
    scratch.git(&["config", "uploadpack.allowFilter", "true"]);
    let origin = scratch.top.join("origin");
    std::fs::rename(&scratch.repo, &origin).unwrap();
    std::fs::create_dir(&scratch.repo).unwrap();
    scratch.git(&[
        "clone",
        "-q",
        "--depth=1",
        "--filter=blob:none",
        &format!("file://{}", origin.display()),
        ".",
    ]);
    story(&scratch);
}

#[test]
fn a_sparse_checkout_loses_no_file() {
    let scratch = Scratch::new();
    scratch.commit(&[("out/b", "1\n"), ("out/c", "1\n")]);
    scratch.git(&["sparse-checkout", "set", "--sparse-index", "in"]);
    story(&scratch);

    let work = work(&scratch, "test ! -e out; mkdir out; echo 2 > out/b");
    scratch.ok(&["worktrees", "discard", &work.name]);
    scratch.ok(&["worktrees", "restore", &work.name]);
    assert_eq!(files(&scratch.ok(&["worktrees", "harvest", &work.name])), ["modified out/b"]);
    test_with(&scratch, "grep 2 out/b");
    scratch.ok(&["worktrees", "integrate", &work.name]);
    assert_eq!(scratch.git(&["show", "HEAD:out/b", "HEAD:out/c"]), "2\n1");
    assert!(!scratch.repo.join("out").exists());
}

#[test]
fn it_starts_from_a_subfolder_of_a_linked_worktree() {
    let scratch = project(&[("deep/a", "1\n")]);
    let (linked, before) = (scratch.top.join("linked"), head(&scratch));
    scratch.git(&["worktree", "add", "-q", "-b", "side", linked.to_str().unwrap()]);
    let deep = linked.join("deep");
    let work =
        work_of(scratch.ok(&["run", "mock", "note it", "--project", deep.to_str().unwrap()]));
    assert_eq!(work.path.parent().unwrap(), scratch.top.join("shop.anvil-worktrees"));

    scratch.ok(&["worktrees", "integrate", &work.name]);
    assert_eq!(scratch.git(&["rev-parse", "side^{tree}"]), work.answer["review"]["tree"]);
    assert_eq!(
        (git_in(&scratch, &linked, &["status", "--porcelain"]), head(&scratch)),
        (String::new(), before)
    );
}

#[test]
fn a_submodule_stays_as_it_is_and_work_in_it_is_not_lost() {
    let scratch = Scratch::new();
    scratch.git(&["config", "--global", "protocol.file.allow", "always"]);
    scratch.git(&["clone", "-q", ".", "../library"]);
    scratch.git(&["submodule", "add", "-q", "../library", "library"]);
    story(&scratch);
    let link = scratch.git(&["rev-parse", "HEAD:library"]);

    configure(&scratch, "[worktree]\nsetup = 'git submodule update -q --init'");
    assert_eq!(flags(&work(&scratch, "git status; cat library/README.md").answer), [""; 0]);
    let work = work(
        &scratch,
        "touch b; cd library; echo more >> README.md; git commit -qam 'In the submodule'",
    );
    assert_eq!(
        (files(&work.answer), flags(&work.answer)),
        (vec!["added b".into()], vec!["nestedRepository library".into()])
    );
    for command in ["integrate", "discard", "restore"] {
        scratch.ok(&["worktrees", command, &work.name]);
    }
    assert_eq!(scratch.git(&["rev-parse", "HEAD:library"]), link);
    assert_eq!(
        git_in(&scratch, &work.path.join("library"), &["log", "-1", "--format=%s"]),
        "In the submodule"
    );

    let inside = work_of(scratch.ok(&["run", "mock", "note it", "--project", "library"]));
    assert!(!scratch.git(&["status", "--porcelain"]).contains("anvil-worktrees"));
    scratch.ok(&["worktrees", "integrate", &inside.name, "--project", "library"]);
    assert_eq!(git_in(&scratch, &scratch.repo.join("library"), &["status", "--porcelain"]), "");
    assert_eq!(
        git_in(&scratch, &scratch.repo.join("library"), &["rev-parse", "HEAD^{tree}"]),
        inside.answer["review"]["tree"]
    );
}

#[test]
#[ignore = "needs git-lfs"]
fn lfs_files_land_as_pointers_and_check_out_whole() {
    let scratch = project(&[]);
    scratch.git(&["lfs", "install"]);
    scratch.commit(&[
        (".gitattributes", "*.bin filter=lfs diff=lfs merge=lfs -text\n"),
        ("old.bin", "old\n"),
    ]);
    test_with(&scratch, "grep -q old new.bin");
    let work = work(&scratch, "cat old.bin old.bin > new.bin");
    assert_eq!(files(&work.answer), ["added new.bin"]);
    scratch.commit(&[("later", "1\n")]);
    scratch.ok(&["worktrees", "integrate", &work.name]);
    assert!(
        scratch.git(&["cat-file", "blob", "HEAD:new.bin"]).starts_with("version https://git-lfs")
    );
    assert_eq!(
        (scratch.read("new.bin"), scratch.git(&["status", "--porcelain"])),
        ("old\nold\n".into(), String::new())
    );
}

#[test]
fn filters_and_line_endings_apply_as_in_a_commit() {
    let scratch = project(&[]);
    for direction in ["clean", "smudge"] {
        scratch.git(&["config", &format!("filter.rot.{direction}"), "tr a-z n-za-m"]);
    }
    scratch.commit(&[
        (".gitattributes", "*.enc filter=rot\n*.bat text eol=crlf\n"),
        ("a.enc", "abc\n"),
        ("a.bat", "1\r\n"),
    ]);
    let work = work(&scratch, r"echo def >> a.enc; printf '2\r\n' >> a.bat");
    scratch.ok(&["worktrees", "integrate", &work.name]);
    assert_eq!(scratch.git(&["show", "HEAD:a.enc", "HEAD:a.bat"]), "nop\nqrs\n1\n2");
    assert_eq!([scratch.read("a.enc"), scratch.read("a.bat")], ["abc\ndef\n", "1\r\n2\r\n"]);
}

#[test]
fn odd_file_names_are_only_names() {
    let scratch = project(&[]);
    let mut names = vec!["-rf", "*", ":(top)x", "a\nb", "a\tb \"c\"", "$(d)", "日本語"];
    let mut line = r#"for name in -rf '*' ':(top)x' "$(printf 'a\nb')" "$(printf 'a\tb "c"')" '$(d)' 日本語; do echo "$name" > "./$name"; done"#.to_owned();
    // Other systems refuse a name that is not UTF-8.
    if cfg!(target_os = "linux") {
        names.push(r"\xff");
        line += r#"; echo 1 > "$(printf '\377')""#;
    }
    let work = work(&scratch, &line);
    for name in names {
        let done = scratch.ok(&["worktrees", "integrate", &work.name, &format!("--only={name}")]);
        assert_eq!(done["integration"]["files"], 1, "{name}");
    }
    assert_eq!(scratch.git(&["rev-parse", "HEAD^{tree}"]), work.answer["review"]["tree"]);
    assert_eq!(scratch.git(&["status", "--porcelain"]), "");
}
