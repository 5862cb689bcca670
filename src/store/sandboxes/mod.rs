//! The tables of sandboxes.
