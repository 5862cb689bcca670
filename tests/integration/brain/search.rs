//! `anvil search` and `anvil sessions prune`.

use serde_json::{Value, json};

use crate::support::{Scratch, eventually, string};

fn worked_in() -> Scratch {
    let shop = Scratch::new();
    shop.commit(&[("docs/Billing.md", "\u{feff}# Billing\n\nInvoices are sent on Mondays.\n")]);
    let script = r#"seq 3000; echo "warning in src/auth/token_store.rs:41 (parseHttpHeader)"; seq 3000
        echo '{"type":"tool_use","id":"1","name":"shell","input":{"command":"cargo nextest run --no-capture"}}'
        echo 'fn rotate_keys() {}' > keys.rs"#;
    shop.script_runtime("worker", script, "output.parser = 'line-json'");
    shop.write(".anvil/config.toml", "[commands]\ntest = 'echo 17 walruses passed'");
    shop.ok(&["run", "worker", "Tighten the lockout"]);
    shop
}

fn hits(shop: &Scratch, args: &[&str]) -> Vec<Value> {
    let answer = eventually("the index", || {
        Some(shop.ok(&[&["search"], args].concat())).filter(|answer| answer["indexing"] == false)
    });
    answer["results"].as_array().unwrap().clone()
}

#[test]
fn every_source_is_found_as_people_type_it() {
    let shop = worked_in();
    let warning = "warning in src/auth/token_store.rs:41 (parseHttpHeader)";
    for (query, source, snippet) in [
        ("LOCKOUT", "goal", "Tighten the lockout"),
        ("auth/token_store.rs:41", "observation", warning),
        ("parseHttpHeader()", "observation", warning),
        ("http header", "observation", warning),
        ("TokenStore", "observation", warning),
        ("where are keys rotated?", "patch", "+fn rotate_keys() {}"),
        ("billing.md", "doc", "# Billing"),
        ("nextest --no-capture", "command", "cargo nextest run --no-capture"),
        ("rotate_keys", "patch", "+fn rotate_keys() {}"),
        ("walrus", "review", "1 file +1 -0, tests passed echo 17 walruses passed"),
        ("added keys.rs", "artifact", "added keys.rs"),
        ("\"sent on mondays\"", "doc", "Invoices are sent on Mondays."),
    ] {
        let found = hits(&shop, &[query]);
        assert_eq!(
            (&found[0]["source"], &found[0]["snippet"]),
            (&json!(source), &json!(snippet)),
            "{query}"
        );
    }
    let event = hits(&shop, &["token_store"])[0]["eventId"].as_u64().unwrap();
    assert_eq!(shop.events("tighten-lockout")[event as usize - 1]["data"]["text"], warning);
    for query in ["\"", "*", "NEAR(zebra AND", "zebra:^{'", "\"mondays on sent\""] {
        assert_eq!(hits(&shop, &[query]), [] as [Value; 0], "{query}");
    }
}

#[test]
fn filters_narrow_and_markdown_follows_the_checkout() {
    let shop = worked_in();
    shop.ok(&["run", "mock", "Check the invoices"]);
    let sources = |args: &[&str]| {
        hits(&shop, args).iter().map(|hit| string(&hit["source"])).collect::<Vec<_>>()
    };
    assert_eq!(sources(&["invoices", "--source", "goal"]), ["goal"]);
    assert_eq!(sources(&["invoices", "--agent", "worker"]), [""; 0]);
    assert!(!sources(&["invoices", "--session", "check-invoices"]).contains(&"doc".into()));
    assert_eq!(sources(&["invoices", "--limit", "1"]).len(), 1);

    shop.write("docs/Billing.md", "\nInvoices are sent on Fridays.\n");
    shop.write("untracked.md", "Fridays");
    let found = hits(&shop, &["fridays"]);
    assert_eq!(
        (found.len(), &found[0]["path"], &found[0]["line"]),
        (1, &json!("docs/Billing.md"), &json!(2))
    );
    shop.git(&["rm", "-qf", "docs/Billing.md"]);
    assert_eq!(sources(&["fridays"]), [""; 0]);
}

#[test]
fn pruning_frees_output_and_keeps_the_rest() {
    let shop = worked_in();
    shop.start("mock-gated", "Still waiting");
    shop.pending(1);
    let (before, head) =
        (shop.events("tighten-lockout"), shop.ok(&["approvals", "audit", "--verify"]));
    assert_eq!(shop.ok(&["sessions", "prune"])["sessions"], json!([]));
    let planned = shop.ok(&["sessions", "prune", "--older-than", "0", "--dry-run"]);
    assert_eq!(
        (&planned["events"], shop.events("tighten-lockout").len()),
        (&json!(6002), before.len())
    );

    let pages =
        || shop.database().query_row("PRAGMA page_count", [], |row| row.get::<_, i64>(0)).unwrap();
    let pages_before = pages();
    assert_eq!(
        shop.ok(&["sessions", "prune", "--older-than", "0"])["sessions"],
        planned["sessions"]
    );
    assert!(pages() < pages_before / 2);
    assert_eq!(shop.events("tighten-lockout").last(), before.last());
    assert_eq!((hits(&shop, &["token_store"]).len(), hits(&shop, &["lockout"]).len()), (0, 1));
    assert!(!shop.observations("still-waiting").is_empty());
    assert_eq!(shop.ok(&["approvals", "audit", "--verify"]), head);
}
