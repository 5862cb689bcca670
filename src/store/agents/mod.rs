//! The tables of defined agents.
