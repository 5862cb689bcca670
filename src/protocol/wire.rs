//! Requests and answers as bytes on a connection, any number of them at a time.
//!
//! It is CBOR, because paths, patches and a command's streams need not be UTF-8. A record may hold
//! more here than in its public JSON.

use std::io::{BufRead, Write};
use std::sync::{Arc, Mutex};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::base::{Code, Problem, Result, locked};

/// Says which call a message belongs to.
pub type CallId = u64;

#[derive(Debug, Serialize, Deserialize)]
pub enum ToCore {
    Call {
        name: String,
        request: ByteBuf,
        has_input: bool,
        /// Calls with one key are one change, which is applied once.
        key: Option<u128>,
    },
    /// The next is sent once this one is [`ToClient::Taken`], so unread input delays no stop.
    Input(ByteBuf),
    EndOfInput,
    Stop,
    /// The answer to a change has arrived, so its receipt can go.
    Heard {
        key: u128,
        was_repeated: bool,
    },
}

#[derive(Debug, Serialize, Deserialize)]
pub enum ToClient {
    Progress(ByteBuf),
    Taken,
    Answer(Result<ByteBuf>),
}

pub fn encode(value: &impl Serialize) -> Result<ByteBuf> {
    let mut bytes = Vec::new();
    ciborium::into_writer(value, &mut bytes).map_err(|error| garbled(&error))?;
    Ok(bytes.into())
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    ciborium::from_reader(bytes).map_err(|error| garbled(&error))
}

/// Returns the messages of a connection, until it ends or holds anything else.
pub fn receive<T: DeserializeOwned>(mut from: impl BufRead) -> impl Iterator<Item = T> {
    std::iter::from_fn(move || ciborium::from_reader(&mut from).ok())
}

/// The sending side of a connection, for any number of threads.
#[derive(Clone)]
pub struct Outbox(Arc<Mutex<dyn Write + Send>>);

impl Outbox {
    pub fn new(to: impl Write + Send + 'static) -> Self {
        Self(Arc::new(Mutex::new(to)))
    }

    pub fn send(&self, call: CallId, message: &impl Serialize) -> Result<()> {
        let bytes = encode(&(call, message))?;
        let mut to = locked(&self.0);
        to.write_all(&bytes).and_then(|()| to.flush()).map_err(|_| lost())
    }
}

pub fn lost() -> Problem {
    Problem::new(Code::ConnectionLost, "The connection to the project has ended")
        .hint("Look whether the change was made before you try it again.")
}

fn garbled(cause: &dyn std::fmt::Display) -> Problem {
    Problem::new(Code::InternalError, format!("A message of the protocol is garbled: {cause}"))
}
