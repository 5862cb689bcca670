//! Tests of brain.
