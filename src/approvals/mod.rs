//! Rules and flags: what a request would do, and who may decide it.
