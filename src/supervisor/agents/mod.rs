//! Defined agents: their definitions, their sessions and their tool loop.

mod calls;
mod definitions;
mod effects;
mod evals;
mod exchange;
mod sessions;
mod turn;

pub use definitions::DefinitionWatch;
pub use sessions::{Opening, Receipt};

pub use crate::agents::Origin;
