//! The Approvals tab: the queue, what was decided, and the audit.

mod audit;
mod context;
mod deciding;
mod history;
mod pending;
mod request;
#[cfg(test)]
mod tests;

pub use self::audit::Audit;
pub use self::history::History;
pub use self::pending::Pending;
