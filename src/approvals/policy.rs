//! A set of rules, and their joint answer: the strictest match wins, and no match asks.

use std::path::Path;

use serde::Deserialize;
use toml::Spanned;

use super::flags::flags;
use super::reading::{Part, Reading};
use super::rule::Matcher;
use crate::model::approval::{ActionRequest, Effect, PartRuling, Rule, Ruling};
use crate::model::{Problem, Result};

#[derive(Default)]
pub struct Policy {
    matchers: Vec<Matcher>,
}

/// The whole of a `policy.toml`.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PolicyFile {
    rule: Vec<Spanned<Rule>>,
}

impl PolicyFile {
    /// Returns the rules, each naming its line of `text`, which is what was read from `file`.
    pub fn rules(self, file: &str, text: &str) -> impl Iterator<Item = Rule> {
        self.rule.into_iter().map(move |rule| {
            let line =
                text.bytes().take(rule.span().start).filter(|byte| *byte == b'\n').count() + 1;
            Rule { source: format!("{file}:{line}"), ..rule.into_inner() }
        })
    }
}

impl Policy {
    pub fn built_in() -> Self {
        let file: PolicyFile =
            toml::from_str(include_str!("defaults.toml")).expect("the defaults parse");
        let mut policy = Self::default();
        for rule in file.rule {
            policy
                .add(Rule { source: "built-in".into(), ..rule.into_inner() })
                .expect("the defaults are sound");
        }
        policy
    }

    pub fn add(&mut self, rule: Rule) -> Result<()> {
        let source = rule.source.clone();
        self.matchers.push(Matcher::new(rule).map_err(|mistake| {
            Problem::invalid(
                "POLICY_INVALID",
                format!("{source}: This rule cannot be used: {mistake}"),
            )
            .hint("Mend or remove the rule, then try it with `anvil policy check`.")
        })?);
        Ok(())
    }

    pub fn rules(&self) -> impl Iterator<Item = &Rule> {
        self.matchers.iter().map(|matcher| &matcher.rule)
    }

    /// Returns what the rules say about a request from an agent that works in `worktree`.
    pub fn judge(&self, request: &ActionRequest, worktree: &Path) -> Ruling {
        self.judge_reading(&Reading::new(request, worktree))
    }

    pub(super) fn judge_reading(&self, reading: &Reading<'_>) -> Ruling {
        let flags = flags(reading);
        let usable =
            || self.matchers.iter().filter(|matcher| !matcher.rule.unflagged || flags.is_empty());
        let mut parts = Vec::new();
        for part in &reading.parts {
            let matching = usable().filter(|matcher| matcher.matches(part, reading));
            // Reversed, so that the first of equals is the one named.
            let rule = matching.map(|matcher| &matcher.rule).rev().max_by_key(|rule| rule.effect);
            let effect = rule.map_or(Effect::Ask, |rule| rule.effect);
            let stands_aside = matches!(part, Part::Command(command) if command.only_wraps)
                && rule.is_none_or(|rule| rule.effect == Effect::Allow);
            if !stands_aside {
                parts.push(PartRuling {
                    subject: reading.describe(part),
                    effect,
                    rule: rule.cloned(),
                });
            }
        }
        // Whether `cat .env` reads that file is a guess, so a guarded path asks and never denies.
        for place in &reading.mentioned {
            let guard = usable()
                .find(|matcher| matcher.is_strict() && matcher.matches_place(place, reading));
            parts.extend(guard.map(|guard| PartRuling {
                subject: reading.shorten(&place.real).display().to_string(),
                effect: Effect::Ask,
                rule: Some(guard.rule.clone()),
            }));
        }

        let least = if reading.doubts.is_empty() { Effect::Allow } else { Effect::Ask };
        let effect = parts.iter().map(|part| part.effect).max().unwrap_or(Effect::Ask).max(least);
        let doubts: Vec<_> = reading.doubts.iter().map(ToString::to_string).collect();
        let (rule, reason) = explain(effect, &parts, &doubts);
        Ruling { effect, rule, reason, parts, doubts, flags }
    }
}

/// Returns the names of the rules that gave the effect, and one sentence on why.
fn explain(effect: Effect, parts: &[PartRuling], doubts: &[String]) -> (Option<String>, String) {
    let mut rules: Vec<&Rule> = Vec::new();
    for rule in
        parts.iter().filter(|part| part.effect == effect).filter_map(|part| part.rule.as_ref())
    {
        if !rules.contains(&rule) {
            rules.push(rule);
        }
    }
    if rules.is_empty() {
        let reason = match parts.iter().find(|part| part.rule.is_none()) {
            Some(part) if doubts.is_empty() => format!("No rule matches `{}`", part.subject),
            _ => format!("Only a person can allow it, because it has {}", doubts.join(" and ")),
        };
        return (None, reason);
    }
    let list = |text: fn(&Rule) -> String| {
        rules.iter().map(|rule| text(rule)).collect::<Vec<_>>().join("; ")
    };
    (
        Some(list(Rule::name)),
        list(|rule| rule.reason.clone().unwrap_or_else(|| format!("A rule says: {rule}"))),
    )
}
