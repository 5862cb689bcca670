//! Tests of real agents.
