//! The pieces that views are drawn with.

mod browser;
mod field;
pub mod layout;
mod list;
mod pager;
mod query;

pub use browser::Browser;
pub use field::Field;
pub use list::{List, Row, marked};
pub use pager::Pager;
pub use query::Query;
