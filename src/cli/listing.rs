//! What a list command answers, in a form that several projects' answers can be joined in.

use std::process::ExitCode;

use serde::Serialize;

use super::console::{Console, say, write};
use super::table::align;
use crate::base::Result;

#[derive(Default)]
pub struct Listing {
    /// The field of the JSON answer that has the records.
    pub field: &'static str,
    /// A JSON array. As a tree, a long one would take longer than all the rest.
    pub records: String,
    pub headings: Vec<&'static str>,
    pub rows: Vec<Vec<String>>,
    /// Stands for a table without rows.
    pub empty: String,
    /// Paragraphs below the table.
    pub notes: Vec<String>,
}

impl Listing {
    pub fn new<const N: usize>(
        (field, records): (&'static str, &[impl Serialize]),
        headings: [&'static str; N],
        rows: impl IntoIterator<Item = [String; N]>,
        empty: &str,
    ) -> Self {
        Self {
            field,
            records: serde_json::to_string(records).expect("records are JSON"),
            headings: headings.into(),
            rows: rows.into_iter().map(Vec::from).collect(),
            empty: empty.into(),
            notes: Vec::new(),
        }
    }

    pub fn text(&self) -> String {
        let table = align(&self.headings, &self.rows, &self.empty);
        self.notes.iter().fold(table, |text, note| text + "\n\n" + note)
    }

    pub fn answer(&self, console: &Console) -> Result<ExitCode> {
        if console.json {
            let opening = format!(r#"{{"ok":true,"{}":"#, self.field);
            let parts = [&opening, &self.records, "}\n"];
            parts.into_iter().try_for_each(|part| write(part.as_bytes()))?;
        } else {
            say(&self.text())?;
        }
        Ok(ExitCode::SUCCESS)
    }
}
