//! The brain: what is indexed, how a query reads, what a context pack holds, and what is worth
//! remembering. It is all plain functions; the supervisor feeds them from the store.

pub mod analyzer;
pub mod documents;
pub mod pack;
mod query;
mod words;

pub use query::Query;
pub use words::indexed;
