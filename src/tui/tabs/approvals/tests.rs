use crate::tui::harness::Harness;
