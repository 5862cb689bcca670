//! The graphs of a sandbox's processor and memory use.

use crate::model::sandbox::{Limits, Sample};
use crate::tui::prelude::*;

const BARS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
const ROWS: u64 = 2;
/// Room for the figures beside a graph.
const FIGURES: usize = 10;

/// Adds both graphs, each drawn against its limit.
pub fn usage(doc: &mut Doc, samples: &[Sample], limits: Limits) {
    let cpu: Vec<_> = samples.windows(2).map(|pair| pair[1].cpu_percent(&pair[0])).collect();
    let memory: Vec<_> =
        samples.iter().skip(1).map(|sample| sample.memory_bytes.div_ceil(1 << 20)).collect();
    if !cpu.is_empty() {
        doc.gap();
        graph(doc, "CPU", Role::Accent, &cpu, (limits.cpus * 100.0) as u64, "%");
        graph(doc, "Memory", Role::Info, &memory, limits.memory_mb.into(), " MB");
    }
}

fn graph(doc: &mut Doc, label: &str, role: Role, values: &[u64], limit: u64, unit: &str) {
    doc.labelled(label, |doc| {
        let width = doc.width.saturating_sub(FIGURES + 1);
        let shown = &values[values.len().saturating_sub(width)..];
        let figures = [
            doc.ink.span(Role::Text, format!("{}{unit}", values.last().unwrap_or(&0))),
            doc.ink.span(Role::Muted, format!("of {limit}{unit}")),
        ];
        for (row, figure) in (0..ROWS).rev().zip(figures) {
            let bars: String = shown.iter().map(|value| bar(*value, limit, row)).collect();
            let rest = if row == 0 { "▁" } else { " " }.repeat(width - shown.len());
            doc.rows.push(Line::from(vec![
                column(figure, FIGURES),
                doc.ink.span(role, bars),
                doc.ink.span(Role::Faint, rest),
            ]));
        }
    });
}

/// Returns the cell of a bar in `row`, counted from the bottom. Even nothing leaves a line.
fn bar(value: u64, limit: u64, row: u64) -> char {
    let eighths = (value.saturating_mul(8 * ROWS).div_ceil(limit.max(1))).max(1);
    BARS[eighths.saturating_sub(8 * row).min(8) as usize]
}
