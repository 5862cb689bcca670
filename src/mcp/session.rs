//! The session socket: the only channel from an agent to Anvil.

use tokio::net::UnixListener;

use crate::model::SessionId;
use crate::supervisor::Supervisor;

pub async fn serve(_listener: UnixListener, _supervisor: Supervisor, _session: SessionId) {}
