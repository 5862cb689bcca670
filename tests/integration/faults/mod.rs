//! What Anvil must survive.

mod kills;
mod released;
mod store;
