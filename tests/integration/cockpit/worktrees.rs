//! Reading a diff and landing it from the cockpit, judged by what becomes of the repository.

use super::pty::Terminal;
use crate::support::{Scratch, eventually};

fn numbered(edits: &[usize]) -> String {
    let line =
        |number| format!("{} {number}\n", if edits.contains(&number) { "edited" } else { "line" });
    (1..=20).map(line).collect()
}

/// Returns a project whose agent edits both ends of `list.txt`, and whose tests are `tests`.
fn shop(tests: &str) -> Scratch {
    let shop = Scratch::new();
    shop.commit(&[("list.txt", &numbered(&[]))]);
    let script = format!(
        "printf '%s' '{}' > list.txt\nprintf '%s' \"$1\" > \"$HOME/asked\"",
        numbered(&[2, 19])
    );
    shop.script_runtime("editor", &script, "");
    shop.write(".anvil/config.toml", format!("[commands]\ntest = '{tests}'\n"));
    shop
}

fn reading(shop: &Scratch) -> Terminal {
    shop.wait(&shop.start("editor", "edit list").0);
    let mut terminal = Terminal::cockpit(shop, &[]);
    terminal.send("5").sees("M list.txt").send("\r").sees("+ edited 19");
    terminal
}

#[test]
fn a_gated_session_is_started_approved_read_and_integrated() {
    let shop = Scratch::new();
    let mut terminal = Terminal::cockpit(&shop, &[]);
    terminal.sees("mock-gated").send("/mock-gated\r\r").sees("New session");
    terminal.send("write the notes\r").sees("Approvals ●1");
    terminal.send("3").sees("anvil-mock.md").decides("a", "Approved");
    terminal.send("5").sees("ready to review").sees("A anvil-mock.md").send("\r");
    terminal.sees("+ The mock runtime was asked to: write the notes");
    assert!(!shop.repo.join("anvil-mock.md").exists());

    terminal
        .send("i")
        .sees("Anvil-Session")
        .send(" down\r")
        .sees("Integrated write-notes into main");
    assert_eq!(shop.read("anvil-mock.md"), "The mock runtime was asked to: write the notes\n");
    assert_eq!(shop.git(&["log", "-1", "--format=%s"]).trim(), "write the notes down");
    assert_eq!(shop.git(&["status", "--porcelain"]).trim(), "");
    terminal.sees("✓ integrated as").send("q");
    assert_eq!(terminal.exit_code(), 0);
}

#[test]
fn one_hunk_lands_the_other_stays_and_the_landing_can_be_undone() {
    let shop = shop("true");
    let mut terminal = reading(&shop);
    terminal
        .send("]] i")
        .sees("1 hunk; the rest stays")
        .sees("Anvil-Session")
        .send("\r")
        .sees("1 file left");
    assert_eq!(shop.read("list.txt"), numbered(&[19]));
    terminal.sees_no("+ edited 19").sees("+ edited 2");

    terminal
        .send("\x1b")
        .sees("U undo")
        .send("U")
        .sees("Undo the integration")
        .send("\r")
        .sees("Moved main back");
    assert_eq!(shop.read("list.txt"), numbered(&[]));
}

#[test]
fn failing_tests_land_only_with_a_reason_that_is_audited() {
    let shop = shop("echo broken; false");
    let mut terminal = reading(&shop);
    terminal
        .sees("tests fail")
        .send("i")
        .sees("Anvil-Session")
        .send("\r")
        .sees("was not integrated")
        .sees("broken");
    assert_eq!(shop.read("list.txt"), numbered(&[]));

    terminal
        .send("!")
        .sees("although its tests fail?")
        .send("known to be flaky\r")
        .sees("Integrated edit-list");
    assert_eq!(shop.read("list.txt"), numbered(&[2, 19]));
    assert!(shop.ok(&["approvals", "audit"]).to_string().contains("known to be flaky"));
}

#[test]
fn comments_reach_the_agent_and_marks_outlast_the_cockpit() {
    let shop = shop("true");
    let mut terminal = reading(&shop);
    terminal.send("]jc").sees("Comment on list.txt:2").send("Why this one?\r").sees("not sent yet");
    terminal.send("S").sees("Send 1 comment").send("\r");
    eventually("the follow-up", || {
        shop.read(shop.top.join("home/asked")).contains("Why this one?").then_some(())
    });
    shop.wait("edit-list");
    terminal.send("r").sees("1 of 1 reviewed").send("q").exit_code();

    Terminal::cockpit(&shop, &[]).send("5").sees("M list.txt").send("\r").sees("✓ reviewed");
}

#[test]
fn watching_live_files_adds_no_object_until_a_comment_needs_them() {
    let shop = Scratch::new();
    shop.script_runtime("slow", "echo 'still at work' > live.txt; sleep 600", "");
    let (name, folder) = shop.start("slow", "work slowly");
    eventually("the file", || folder.join("live.txt").exists().then_some(()));
    let before = shop.git(&["count-objects"]);
    let mut terminal = Terminal::cockpit(&shop, &[]);
    terminal.send("5").sees("A live.txt").send("\r").sees("+ still at work");
    assert_eq!(shop.git(&["count-objects"]), before);

    terminal.send("]c").sees("Comment on live.txt:1").send("Why?\r").sees("not sent yet");
    let kept = shop.git(&["for-each-ref", "--format=%(refname)", "refs/anvil/reviews"]);
    assert_eq!(shop.git(&["show", &format!("{kept}:live.txt")]), "still at work");
    shop.ok(&["sessions", "stop", &name]);
}

#[test]
fn a_patch_and_a_branch_leave_the_target_alone() {
    let shop = shop("true");
    let mut terminal = reading(&shop);
    terminal.send("] p").sees("Save a patch").send("\r").sees("Wrote edit-list.patch");
    terminal.send("b").sees("Anvil-Session").send("\r").sees("on the new branch edit-list");
    assert_eq!(shop.read("list.txt"), numbered(&[]));
    assert_eq!(shop.git(&["show", "edit-list:list.txt"]).trim(), numbered(&[2]).trim());
    shop.git(&["apply", "edit-list.patch"]);
    assert_eq!(shop.read("list.txt"), numbered(&[2]));
}

#[test]
fn a_conflict_appears_in_the_list_and_a_discard_can_be_taken_back() {
    let shop = shop("true");
    let (name, folder) = shop.start("editor", "edit list");
    shop.wait(&name);
    shop.commit(&[("list.txt", "rewritten\n")]);
    let mut terminal = Terminal::cockpit(&shop, &[]);
    terminal
        .send("5")
        .sees("with main in list.txt")
        .send("D")
        .sees("Discard edit-list?")
        .send("\r")
        .sees("R restores it");
    assert!(!folder.exists());
    terminal.sees("○ discarded").send("R").sees("Restored edit-list");
    assert_eq!(shop.read(folder.join("list.txt")), numbered(&[2, 19]));

    terminal.sees("ready to review").send("u").sees("its agent is resolving 1 file");
    shop.wait(&name);
    assert!(shop.read(shop.top.join("home/asked")).contains("These files conflict"));
}

#[test]
fn an_integration_goes_on_when_its_cockpit_closes_and_shows_in_the_next() {
    for hangs_up in [false, true] {
        let shop = shop("true");
        let mut terminal = reading(&shop);
        let hold = r#"commands.test = 'until [ -e "$HOME/go" ]; do sleep 0.05; done'"#;
        shop.write(".anvil/config.toml", hold);
        terminal.send("i").sees("Anvil-Session").send("\r").sees("testing the candidate");
        if hangs_up {
            terminal.close();
        } else {
            terminal.send("q");
            assert_eq!(terminal.exit_code(), 0);
        }
        drop(terminal);

        let mut next = Terminal::cockpit(&shop, &[]);
        next.send("5").sees("integration running").sees("testing the candidate");
        shop.write(shop.home.join("go"), "");
        next.sees("✓ integrated as");
        assert_eq!(shop.read("list.txt"), numbered(&[2, 19]));
    }
}

#[test]
fn a_hunk_is_dropped_and_the_rest_lands_with_the_agents_message() {
    let shop = shop("true");
    let mut terminal = reading(&shop);
    terminal.send("]]D").sees("Drop this hunk").send("\r").sees("1 file +1 −1");
    let reply = r#"printf '%s' "$1" > "$HOME/asked"; printf '```\nEdit the second line\n```\n'"#;
    shop.write(shop.top.join("bin/editor"), reply);
    terminal.sees_no("edited 19").send("i").sees("only your prompt");
    terminal.send("\x10").sees("written by the agent");
    assert!(shop.read(shop.home.join("asked")).contains("+edited 19"));
    terminal.send("\r").sees("Integrated");
    assert_eq!(shop.read("list.txt"), numbered(&[2]));
    assert_eq!(shop.git(&["log", "-1", "--format=%s"]), "Edit the second line");
}

/// Its letters would discard, quit and approve, if they were keys.
const PASSPHRASE: &str = "Dyq3a";

fn sign_with(shop: &Scratch, script: &str) {
    let line = format!("{script}; git config commit.gpgSign true");
    let output = shop.command("sh").args(["-ec", &line, "sh", PASSPHRASE]).output().unwrap();
    assert!(output.status.success(), "{output:?}");
}

fn is_signed(shop: &Scratch) -> bool {
    shop.git(&["cat-file", "commit", "HEAD"]).contains("\ngpgsig ")
}

#[test]
#[ignore = "needs ssh-keygen"]
fn a_locked_ssh_key_asks_on_the_terminal_to_land_and_to_revert() {
    let shop = shop("true");
    let key = r#"ssh-keygen -qt ed25519 -N "$1" -f ~/key
        git config gpg.format ssh; git config user.signingKey ~/key"#;
    sign_with(&shop, key);
    let prompts = |count: usize| {
        move |it: &mut Terminal| it.output().matches("here.\r\nEnter passphrase").count() == count
    };
    let (mut terminal, typed) = (reading(&shop), format!("{PASSPHRASE}\r"));
    terminal.send("i").sees("Anvil-Session").send("\r").sees("If the key is locked");
    terminal.send("\x12").until("a prompt", prompts(1)).send("wrong\r").sees("Press Enter");
    terminal.send(&typed).sees("If the key is locked");
    terminal.send("\x12").until("a second", prompts(2)).send(&typed).sees("Integrated edit-list");
    assert!(is_signed(&shop));

    shop.git(&["tag", "published"]);
    terminal.sees("U undo").send("U").sees("Undo the integration").send("\r");
    terminal.sees("Sign on the terminal?").send("\r").until("a third", prompts(3));
    terminal.send(&typed).sees("Reverted it");
    assert!(is_signed(&shop) && !terminal.output().contains(PASSPHRASE));
    assert_eq!(shop.read("list.txt"), numbered(&[]));
}

#[test]
#[ignore = "needs GnuPG and its pinentry programs"]
fn gnupg_asks_only_once_the_cockpit_has_left_the_terminal() {
    ["pinentry-tty", "pinentry-curses"].into_iter().for_each(signs_with_gnupg);
}

fn signs_with_gnupg(pinentry: &str) {
    let shop = shop("true");
    shop.wait(&shop.start("editor", "edit list").0);
    let key = r#"mkdir -m 700 ~/.gnupg
        echo "pinentry-program $(command -v PINENTRY)" > ~/.gnupg/gpg-agent.conf
        gpg --batch --pinentry-mode loopback --passphrase "$1" --quick-gen-key 'Tester <tester@example.com>' ed25519
        gpgconf --kill gpg-agent"#;
    sign_with(&shop, &key.replace("PINENTRY", pinentry));
    let line = r#"export GPG_TTY=$(tty); exec "$0""#;
    let mut terminal = Terminal::run(&shop, "sh", &["-c", line, crate::support::ANVIL]);
    terminal.sees("Worktrees").send("5").sees("M list.txt").send("\r").sees("+ edited 19");
    terminal.send("i").sees("Anvil-Session").send("\r").sees("If the key is locked");
    assert!(!terminal.output().contains("Passphrase:"));
    terminal.send("\x12").sees("Passphrase:").send(&format!("{PASSPHRASE}\r"));
    terminal.sees("Integrated edit-list");
    shop.git(&["verify-commit", "HEAD"]);
    shop.command("gpgconf").args(["--kill", "gpg-agent"]).status().unwrap();
}
