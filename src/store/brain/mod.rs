//! The search index, and memory.
