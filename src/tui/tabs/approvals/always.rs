//! Approving a request and keeping a rule for those like it. The rule is shown as it will be kept.

use super::deciding::whole;
use super::{Pending, request};
use crate::model::approval::{Approval, Decision, Rule, Scope, Verdict};
use crate::supervisor::Supervisor;
use crate::tui::prelude::{Choice, Confirm, Cx, Picker, Role};

fn reach(scope: Scope) -> (&'static str, &'static str) {
    match scope {
        Scope::Session => ("In this session", "kept with the session"),
        Scope::Project => ("In this project", "kept in your own rules, for every session"),
    }
}

impl Pending {
    pub(super) fn always(&mut self, cx: &mut Cx<Self>) {
        let Some(approval) = self.intended(cx) else { return };
        let id = approval.id.clone();
        cx.load(
            "always",
            move |supervisor| supervisor.always_offer(&id),
            |_, offer, cx| match offer {
                Ok(rules) => choose_scope(approval, rules, cx),
                Err(problem) => cx.fail(problem),
            },
        );
    }
}

fn choose_scope(approval: Approval, rules: Vec<Rule>, cx: &mut Cx<Pending>) {
    let scopes = Scope::ALL
        .iter()
        .filter(|scope| **scope == Scope::Project || approval.session_id.is_some());
    let choices = scopes.map(|scope| Choice::new(*scope, reach(*scope).0, reach(*scope).1));
    let title =
        format!("Always {}", rules.iter().map(Rule::to_string).collect::<Vec<_>>().join("; "));
    cx.pick(Picker::new(title, choices), |_, scope, cx| confirm(approval, rules, scope, cx));
}

fn confirm(approval: Approval, rules: Vec<Rule>, scope: Scope, cx: &mut Cx<Pending>) {
    let (shown, toml) =
        (approval.clone(), rules.iter().map(Rule::to_toml).collect::<Vec<_>>().join("\n"));
    let title = format!("Always allow this in this {scope}?");
    let confirm = Confirm::with_body(title, "approve and keep", move |doc| {
        let bar = doc.ink.span(Role::Border, "│ ");
        doc.heading(request::title(&shown));
        doc.barred(bar.clone(), |doc| whole(doc, &shown));
        doc.heading(format!("The rule, {}", reach(scope).1));
        doc.barred(bar, |doc| doc.code("toml", &toml));
    });
    let confirm = if approval.flags.is_empty() { confirm } else { confirm.dangerous() };
    cx.confirm(confirm.wide().strict(), move |pane, cx| {
        let ids = [approval.id.clone()];
        pane.withdraw(&ids, cx);
        let decision = Decision { verdict: Verdict::Approve, by: None, reason: None };
        let work = move |supervisor: &Supervisor| {
            supervisor.approve_always(&approval.id, &rules, scope, &decision).map(drop)
        };
        cx.try_run("Keeping the rule", work, move |pane, outcome, cx| {
            pane.settled(
                &ids,
                outcome,
                format!("Approved, and allowed from now on in this {scope}"),
                cx,
            );
        });
    });
}
