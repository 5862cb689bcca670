//! How text becomes styled rows: themes, syntax colour, Markdown and wrapping.

mod doc;
mod ink;
mod markdown;
mod role;
pub mod rows;
pub mod status;
pub mod syntax;
pub mod theme;

pub use doc::Doc;
pub use ink::Ink;
pub use role::Role;
