//! Works out one expression: literals, constants, spreads, fields and the definition functions.

use std::rc::Rc;

use serde_json::Value;
use tree_sitter::Node as Syntax;

use super::module::{Binding, Module, excerpt, is_function, parts};
use super::{Known, Program, unknown};
use crate::agents::definition::node::{
    DEEPEST, Data, MOST_VALUES, Maker, Node, Place, computed, number, too_large,
};

impl Program<'_> {
    pub(super) fn evaluate(&mut self, module: &Rc<Module>, syntax: Syntax<'_>) -> Node {
        let place = module.place(syntax);
        self.nested(&place, |program| program.expression(module, syntax, &place))
    }

    /// Runs one level deeper, unless the stack is at risk.
    pub(super) fn nested(
        &mut self,
        place: &Place,
        work: impl FnOnce(&mut Self) -> Known<Node>,
    ) -> Node {
        self.depth += 1;
        let value = if self.depth > DEEPEST { Err(too_large(place).into()) } else { work(self) };
        self.depth -= 1;
        value.unwrap_or_else(|why| unknown(why, place))
    }

    fn spend(&mut self, work: usize, place: &Place) -> Known<()> {
        self.work += work;
        if self.work > MOST_VALUES { Err(too_large(place).into()) } else { Ok(()) }
    }

    fn expression(
        &mut self,
        module: &Rc<Module>,
        syntax: Syntax<'_>,
        place: &Place,
    ) -> Known<Node> {
        let source = module.text(syntax);
        let refuse = || Rc::new(computed(place, format!("`{}` is computed", excerpt(source))));
        let child = |name| syntax.child_by_field_name(name).ok_or_else(refuse);
        let plain = match syntax.kind() {
            "true" => Value::Bool(true),
            "false" => Value::Bool(false),
            "null" | "undefined" => Value::Null,
            "number" => numeral(source).and_then(number).ok_or_else(refuse)?,
            "string" | "template_string" => self.string(module, syntax, place)?.into(),
            "unary_expression" if module.text(child("operator")?) == "-" => {
                let positive = numeral(module.text(child("argument")?));
                positive.and_then(|value| number(-value)).ok_or_else(refuse)?
            }
            "binary_expression" => self.sum(module, syntax, place)?.ok_or_else(refuse)?.into(),
            "identifier" | "shorthand_property_identifier" => {
                return Ok(self.named(module, source, place));
            }
            "parenthesized_expression"
            | "as_expression"
            | "satisfies_expression"
            | "non_null_expression" => {
                return Ok(self.evaluate(module, *parts(syntax).first().ok_or_else(refuse)?));
            }
            "type_assertion" => {
                return Ok(self.evaluate(module, *parts(syntax).last().ok_or_else(refuse)?));
            }
            "member_expression" | "subscript_expression" => {
                let key = match syntax.child_by_field_name("property") {
                    Some(property) => module.text(property).to_owned(),
                    None => self.text(module, child("index")?)?,
                };
                if source.starts_with("process.") || source.starts_with("import.meta") {
                    return Err(refuse());
                }
                return Ok(field(&self.evaluate(module, child("object")?), &key, place));
            }
            "array" => return self.array(module, syntax, place),
            "object" => return self.object(module, syntax, place),
            "call_expression" => return self.call(module, syntax, place).ok_or_else(refuse),
            _ if is_function(syntax) => {
                return Ok(Node { data: Data::Function, place: place.clone() });
            }
            _ => return Err(refuse()),
        };
        Ok(Node { data: Data::Plain(plain), place: place.clone() })
    }

    /// Returns a string or a number as a template would print it.
    fn text(&mut self, module: &Rc<Module>, syntax: Syntax<'_>) -> Known<String> {
        match self.evaluate(module, syntax).data {
            Data::Plain(Value::String(text)) => Ok(text),
            Data::Plain(Value::Number(number)) => Ok(number.to_string()),
            Data::Unknown(why) => Err(why),
            _ => {
                let why = format!("`{}` is not text", excerpt(module.text(syntax)));
                Err(computed(&module.place(syntax), why).into())
            }
        }
    }

    fn string(&mut self, module: &Rc<Module>, syntax: Syntax<'_>, place: &Place) -> Known<String> {
        // An escape may be half of a surrogate pair.
        let mut units = Vec::new();
        for part in parts(syntax) {
            let source = module.text(part);
            match (part.kind(), parts(part).first()) {
                ("template_substitution", Some(inner)) => {
                    let text = self.text(module, *inner)?;
                    self.spend(text.len() / 64, place)?;
                    units.extend(text.encode_utf16());
                }
                ("escape_sequence", _) => unescape(&source[1..], &mut units),
                _ => units.extend(source.encode_utf16()),
            }
        }
        Ok(String::from_utf16_lossy(&units))
    }

    /// Joins `"a" + b + "c"`, or returns `None` for any other operation.
    fn sum(
        &mut self,
        module: &Rc<Module>,
        syntax: Syntax<'_>,
        place: &Place,
    ) -> Known<Option<String>> {
        // Long instructions make long chains, so this loops where the syntax nests.
        let (mut left, mut terms) = (syntax, Vec::new());
        while left.kind() == "binary_expression" {
            let field = |name| left.child_by_field_name(name);
            match (field("left"), field("operator").map(|sign| sign.kind()), field("right")) {
                (Some(rest), Some("+"), Some(term)) => {
                    terms.push(term);
                    left = rest;
                }
                _ => return Ok(None),
            }
        }
        let mut joined = match self.evaluate(module, left).data {
            Data::Plain(Value::String(text)) => text,
            Data::Unknown(why) => return Err(why),
            _ => return Ok(None),
        };
        for term in terms.into_iter().rev() {
            let text = self.text(module, term)?;
            self.spend(text.len() / 64, place)?;
            joined.push_str(&text);
        }
        Ok(Some(joined))
    }

    fn spread(&mut self, module: &Rc<Module>, spread: Syntax<'_>) -> Known<Data> {
        match parts(spread).first().map(|inner| self.evaluate(module, *inner).data) {
            Some(Data::Unknown(why)) => Err(why),
            data => Ok(data.unwrap_or(Data::Plain(Value::Null))),
        }
    }

    fn array(&mut self, module: &Rc<Module>, syntax: Syntax<'_>, place: &Place) -> Known<Node> {
        let mut items = Vec::new();
        for part in parts(syntax) {
            if part.kind() != "spread_element" {
                items.push(self.evaluate(module, part));
            } else if let Data::List(more) = self.spread(module, part)? {
                self.spend(more.len(), place)?;
                items.extend(more.iter().cloned());
            } else {
                return Err(computed(&module.place(part), "Only a list can be spread here").into());
            }
        }
        Ok(Node { data: Data::List(items.into()), place: place.clone() })
    }

    fn object(&mut self, module: &Rc<Module>, syntax: Syntax<'_>, place: &Place) -> Known<Node> {
        let (mut entries, mut maker) = (Vec::<(String, Node)>::new(), Maker::Literal);
        for part in parts(syntax) {
            let added = if part.kind() == "spread_element" {
                match self.spread(module, part)? {
                    Data::Table(more, made_by) => {
                        // `{ ...agent, name: "other" }` is still an agent.
                        if made_by == Maker::Agent {
                            maker = made_by;
                        }
                        more.to_vec()
                    }
                    Data::Plain(Value::Null) => continue,
                    _ => {
                        let why = "Only an object can be spread here";
                        return Err(computed(&module.place(part), why).into());
                    }
                }
            } else {
                let name = ["key", "name"].iter().find_map(|field| part.child_by_field_name(field));
                let key = self.key(module, name.unwrap_or(part))?;
                vec![(
                    key,
                    self.evaluate(module, part.child_by_field_name("value").unwrap_or(part)),
                )]
            };
            for (key, value) in added {
                self.spend(1 + entries.len() / 256, place)?;
                match entries.iter_mut().find(|(name, _)| *name == key) {
                    Some(earlier) => earlier.1 = value,
                    None => entries.push((key, value)),
                }
            }
        }
        Ok(Node::table(entries, maker, place.clone()))
    }

    fn key(&mut self, module: &Rc<Module>, key: Syntax<'_>) -> Known<String> {
        match (key.kind(), parts(key).first()) {
            ("computed_property_name", Some(inner)) => self.text(module, *inner),
            ("string", _) => self.text(module, key),
            _ => Ok(module.text(key).to_owned()),
        }
    }

    /// Returns the argument of a function that only marks it, or `None` for any other call.
    fn call(&mut self, module: &Rc<Module>, syntax: Syntax<'_>, place: &Place) -> Option<Node> {
        let callee = module.text(syntax.child_by_field_name("function")?);
        let (head, member) = callee.split_once('.').map_or((callee, None), |(a, b)| (a, Some(b)));
        let function = match (module.bindings.get(head), member) {
            (None, _) => callee,
            (Some(Binding::Import { from, .. }), _) if from.starts_with('.') => return None,
            (Some(Binding::Import { name, .. }), None) => name,
            (Some(Binding::Import { name, .. }), Some(member)) if name == "*" => member,
            _ => return None,
        };
        let maker = match function {
            "app" => Some(Maker::App),
            "defineAgent" => Some(Maker::Agent),
            "defineAgentEvalSuite" | "endpoint" | "workflow" | "channel" | "Object.freeze" => None,
            _ => return None,
        };
        let argument = *parts(syntax.child_by_field_name("arguments")?).first()?;
        let mut value = self.evaluate(module, argument);
        if let (Data::Table(_, made_by), Some(maker)) = (&mut value.data, maker) {
            *made_by = maker;
            value.place = place.clone();
        }
        Some(value)
    }
}

pub(super) fn field(whole: &Node, key: &str, place: &Place) -> Node {
    match (&whole.data, whole.get(key)) {
        (Data::Unknown(_), _) => whole.clone(),
        (_, Some(value)) => value.clone(),
        (_, None) => {
            unknown(computed(place, format!("Nothing gives `{key}` a value")).into(), place)
        }
    }
}

fn numeral(source: &str) -> Option<f64> {
    let digits = source.replace('_', "").to_ascii_lowercase();
    let radix = match digits.get(..2) {
        Some("0x") => 16,
        Some("0o") => 8,
        Some("0b") => 2,
        _ => return digits.parse().ok(),
    };
    u32::from_str_radix(&digits[2..], radix).ok().map(f64::from)
}

/// Adds what the text after a backslash stands for.
fn unescape(escape: &str, units: &mut Vec<u16>) {
    let code = escape.strip_prefix(['u', 'x']).map(|digits| digits.trim_matches(['{', '}']));
    if let Some(code) = code.and_then(|digits| u32::from_str_radix(digits, 16).ok()) {
        match u16::try_from(code) {
            Ok(unit) => units.push(unit),
            Err(_) => units.extend(char::from_u32(code).iter().collect::<String>().encode_utf16()),
        }
        return;
    }
    let text = match escape {
        "n" => "\n",
        "r" => "\r",
        "t" => "\t",
        "b" => "\u{8}",
        "f" => "\u{c}",
        "v" => "\u{b}",
        "0" => "\0",
        "\n" => "",
        itself => itself,
    };
    units.extend(text.encode_utf16());
}
