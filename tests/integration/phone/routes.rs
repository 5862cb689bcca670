//! The routes that the page uses, as a paired device.

use super::*;
use crate::support::eventually;

fn at(approval: &Value, verb: &str) -> String {
    format!("POST /projects/shop/approvals/{}/{verb}", string(&approval["id"]))
}

fn joined(spans: &Value) -> String {
    spans.as_array().unwrap().iter().map(|span| string(&span["text"])).collect()
}

#[test]
fn a_device_approves_rejects_answers_and_keeps_a_rule_under_its_own_name() {
    let shop = shop();
    let server = &Server::start(&shop, &[]);
    let phone = Phone::pair(&shop, server, &["phone"]);
    let mut live = phone.follow();
    let mut waiting = |agent, goal| {
        let (name, worktree) = shop.start(agent, goal);
        let is_own = |(_, data): &(String, Value)| data["approvals"][0]["sessionName"] == name;
        let request = live.find(is_own).unwrap().1["approvals"][0].clone();
        (name, worktree, request)
    };

    let (name, worktree, request) = waiting("asker", "touch yes");
    phone.ok(&at(&request, "approve"), r#"{"actor":"Tester"}"#);
    shop.wait(&name);
    assert!(worktree.join("yes").exists());

    let (name, worktree, request) = waiting("asker", "touch no");
    phone.ok(&at(&request, "reject"), r#"{"reason":"Not now"}"#);
    shop.wait(&name);
    assert!(
        !worktree.join("no").exists()
            && shop.read(worktree.join("answer.json")).contains("Not now")
    );

    let (name, worktree, request) = waiting("curious", "choose");
    assert_eq!(phone.refused(&at(&request, "approve"), ""), "400 ANSWER_NEEDED");
    phone.ok(&at(&request, "answer"), r#"{"text":"Postgres"}"#);
    shop.wait(&name);
    assert!(shop.read(worktree.join("answer.json")).contains(r#""answer":"Postgres""#));

    let (name, _, request) = waiting("asker", "git tag one");
    let whole = phone.ok(&format!("GET /projects/shop/approvals/{}", string(&request["id"])), "");
    assert_eq!(joined(&whole["fields"][0]["spans"]), "git tag one");
    let always = |rules: &Value| json!({ "rules": rules, "scope": "project" }).to_string();
    assert_eq!(
        phone.refused(&at(&request, "always"), &always(&json!(["allow *"]))),
        "409 ALWAYS_CHANGED"
    );
    let offer = &whole["always"];
    phone.ok(
        &at(&request, "always"),
        &always(&offer["choices"][offer["usual"].as_u64().unwrap() as usize]),
    );
    shop.wait(&name);
    assert!(shop.read(".anvil/policy.toml").contains("\"tag\""));

    let audit = shop.ok(&["approvals", "audit", "--actor", "phone (device)"]);
    let kinds =
        Vec::from_iter(audit["events"].as_array().unwrap().iter().map(|it| string(&it["type"])));
    let expected = "device.paired approval.approved approval.rejected approval.approved rule.added approval.approved";
    assert_eq!(kinds.join(" "), expected);
}

#[test]
fn a_decision_that_races_the_terminals_has_one_winner() {
    let shop = shop();
    let server = &Server::start(&shop, &[]);
    let phone = Phone::pair(&shop, server, &["phone"]);
    for head_start in [0, 40, 120, 400] {
        let (name, worktree) = shop.start("asker", "touch ran");
        let request = shop.pending(1).remove(0);
        let ((exit, _), (status, _)) = std::thread::scope(|threads| {
            let terminal =
                threads.spawn(|| shop.json(&["approvals", "reject", &string(&request["id"])]));
            std::thread::sleep(std::time::Duration::from_millis(head_start));
            let device = phone.call(&at(&request, "approve"), "");
            (terminal.join().unwrap(), device)
        });
        assert!(matches!((exit, status), (0, 409) | (1, 200)), "{exit} {status}");
        shop.wait(&name);
        assert_eq!(worktree.join("ran").exists(), status == 200);
        let audit = shop.ok(&["approvals", "audit", "--session", &name]);
        assert_eq!(audit["events"].as_array().unwrap().len(), 2);
    }
}

#[test]
fn a_follow_up_is_only_words_and_shows_on_the_timeline() {
    let shop = shop();
    let server = &Server::start(&shop, &[]);
    let phone = Phone::pair(&shop, server, &["phone"]);
    let (name, _) = shop.start("doer", "seq 450");
    shop.wait(&name);
    let place = format!("/projects/shop/sessions/{name}");
    let (mut lines, mut query) = (Vec::new(), String::new());
    loop {
        let window = phone.ok(&format!("GET {place}/timeline{query}"), "");
        let output =
            window["entries"].as_array().unwrap().iter().filter(|it| it["kind"] == "output");
        lines.splice(..0, output.map(|it| string(&it["text"])));
        let Some(start) = window["start"].as_u64() else { break };
        query = format!("?before={start}");
    }
    assert_eq!(lines, Vec::from_iter((1..=450).map(|line| line.to_string())));
    assert_eq!(
        phone.refused(&format!("GET {place}/timeline?before=soon"), ""),
        "400 INVALID_USAGE"
    );

    let send = format!("POST {place}/messages");
    assert_eq!(phone.refused(&send, r#"{"text":"/mode edits"}"#), "409 COMMAND_UNSUPPORTED");
    assert_eq!(phone.refused(&send, r#"{"text":" "}"#), "400 INVALID_USAGE");
    phone.ok(&send, r#"{"text":"echo @README.md"}"#);
    eventually("the follow-up", || {
        let timeline = phone.ok(&format!("GET {place}/timeline"), "");
        timeline["entries"]
            .as_array()
            .unwrap()
            .iter()
            .find(|it| it["text"] == "echo @README.md")
            .map(drop)
    });
    assert_eq!(shop.wait(&name)["session"]["mode"], "ask");
    let sent = shop.ok(&["approvals", "audit", "--type", "device.message"]);
    assert_eq!(sent["events"][0]["actor"], "phone (device)");
}

#[test]
fn a_diff_is_coloured_and_holds_no_secret() {
    let mut shop = shop();
    shop.set_env("SHOP_TOKEN", "a-secret-of-the-shop");
    let body = |middle: &str| {
        let lines = (0..12).map(|line| {
            format!("{}{line:02}\n", if line == 6 { middle } else { "MIIEvQIBADANBgkqhkiG9w0B" })
        });
        format!(
            "-----BEGIN PRIVATE KEY-----\n{}-----END PRIVATE KEY-----\n",
            lines.collect::<String>()
        )
    };
    let documented = |last: &str| {
        format!("def f():\n    \"\"\"\n{}    \"\"\"\n    {last}\n", "    Words.\n".repeat(9))
    };
    shop.commit(&[
        ("price.py", "def price(cents):\r\n    return cents - 10\r\n"),
        ("key.txt", &body("MIIEvQIBADANBgkqhkiG9old")),
        ("doc.py", &documented("pass")),
        ("note.txt", "was a-secret-of-the-shop\n"),
    ]);
    let new = shop.top.join("new");
    shop.write(new.join("price.py"), "def price(cents):\r\n    return cents - 20\r\n");
    shop.write(new.join("key.txt"), body("MIIEvQIBADANBgkqhkiG9new"));
    shop.write(new.join("note.txt"), "is a-secret-of-the-shop\n");
    shop.write(new.join("doc.py"), documented("return"));
    shop.write(new.join(".env"), "PIN=4711\n");
    shop.write(new.join("long.txt"), "line\n".repeat(3500));
    let (name, _) = shop.start("doer", &format!("cp -R {}/. .", new.display()));
    shop.wait(&name);
    let server = &Server::start(&shop, &[]);
    let phone = Phone::pair(&shop, server, &["phone", "--read-only"]);
    let diff = |query: &str| format!("GET /projects/shop/sessions/{name}/diff?{query}");

    let added = phone.ok(&diff("path=price.py"), "")["hunks"][0]["lines"][2].clone();
    assert_eq!(
        (joined(&added["spans"]), &added["new"]),
        ("    return cents - 20".into(), &json!(2))
    );
    let spans = added["spans"].as_array().unwrap();
    assert!(spans.contains(&json!({ "text": "return", "token": "keyword" })), "{added}");
    assert!(
        spans.contains(&json!({ "text": "20", "token": "constant", "changed": true })),
        "{added}"
    );
    for (path, secret) in [("key.txt", "MIIE"), ("note.txt", "of-the-shop")] {
        let answer = phone.ok(&diff(&format!("path={path}")), "").to_string();
        assert!(answer.contains("[redacted]") && !answer.contains(secret), "{answer}");
    }
    let lines = phone.ok(&diff("path=doc.py"), "")["hunks"][0]["lines"].take();
    let after_docstring = lines.as_array().unwrap().last().unwrap().to_string();
    assert!(after_docstring.contains("keyword"), "{after_docstring}");
    let withheld = phone.ok(&diff("path=.env"), "");
    assert!(
        withheld["hunks"] == json!([]) && string(&withheld["notes"][0]).contains("credentials")
    );
    assert_eq!(
        phone.ok(&diff("path=long.txt"), "")["notes"][0],
        "The cockpit shows 500 more lines."
    );
    assert_eq!(phone.refused(&diff("path=README.md"), ""), "404 PATH_NOT_IN_REVIEW");
    assert_eq!(phone.refused(&diff("path=price.py&tree=0000"), ""), "409 TREE_CHANGED");
}

#[test]
fn the_page_has_every_listed_project_and_each_decision_goes_to_its_own() {
    let (shop, blog, gone) = (shop(), shop(), shop());
    for (project, name) in [(&gone, "gone"), (&blog, "blog"), (&shop, "own")] {
        shop.ok(&["projects", "add", project.repo.to_str().unwrap(), "--name", name]);
    }
    drop(gone);
    let server = &Server::start(&shop, &[]);
    let phone = Phone::pair(&shop, server, &["phone"]);
    let mut live = phone.follow();
    let (name, worktree) = blog.start("asker", "touch yes");
    let request =
        live.find(|(_, data)| data["approvals"][0].is_object()).unwrap().1["approvals"][0].take();
    assert_eq!(request["project"], "blog");

    let projects = phone.ok("GET /inbox", "")["projects"].take();
    let rows = projects
        .as_array()
        .unwrap()
        .iter()
        .map(|it| (string(&it["name"]), it["problem"].is_null()));
    assert_eq!(
        Vec::from_iter(rows),
        [("own".into(), true), ("gone".into(), false), ("blog".into(), true)]
    );
    let approve =
        |project| format!("POST /projects/{project}/approvals/{}/approve", string(&request["id"]));
    assert_eq!(phone.refused(&approve("own"), ""), "404 APPROVAL_NOT_FOUND");
    phone.ok(&approve("blog"), "");
    blog.wait(&name);
    assert!(worktree.join("yes").exists());
}

#[test]
#[ignore = "needs root and OpenSSH's server"]
fn a_served_project_on_another_machine_is_on_the_page_once() {
    let machines = crate::projects::sshd::Machines::new();
    let (near, far) = (&machines.near, &machines.far);
    far.git(&["clone", "--quiet", ".", "../my shop"]);
    let url = format!("ssh://root@box:2222{}/my shop", far.top.display());
    near.ok(&["projects", "add", &url, "--name", "spaced"]);
    let server = &Server::start(near, &["--project", &url]);
    let projects = server.ok("GET /inbox", "")["projects"].take();
    let names = projects.as_array().unwrap().iter().map(|it| string(&it["name"]));
    assert_eq!(Vec::from_iter(names), ["spaced"]);
}
