//! Tasks: goals that wait in a queue to become sessions.
//!
//! Here are their records, and what says which of them is due. The supervisor starts them.

pub mod api;
mod checklist;
mod order;
mod origin;
mod pauses;
mod standing;
pub mod tables;

pub use self::checklist::unticked_items;
pub use self::order::{Order, forget_goal, goal_of, keep_goal};
pub use self::origin::{Origin, is_used};
pub use self::pauses::note_ending;
pub use self::standing::{Standings, check_after, list, needed, shift, show};
