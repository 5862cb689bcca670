//! A server on loopback that answers each request with the request's own head.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use crate::support::Scratch;

/// PEM files for a server at 127.0.0.1.
pub struct Identity {
    pub authority: PathBuf,
    pub certificate: PathBuf,
    pub key: PathBuf,
}

impl Identity {
    pub fn new(scratch: &Scratch) -> Self {
        let mut authority = CertificateParams::default();
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        authority.distinguished_name.push(DnType::CommonName, "Test authority");
        let authority =
            CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
        let key = KeyPair::generate().unwrap();
        let names = CertificateParams::new(["127.0.0.1".to_owned()]).unwrap();
        let write = |name: &str, pem: String| scratch.write(scratch.top.join(name), pem);
        Self {
            certificate: write("server.pem", names.signed_by(&key, &authority).unwrap().pem()),
            authority: write("authority.pem", authority.pem()),
            key: write("server.key", key.serialize_pem()),
        }
    }

    #[expect(deprecated, reason = "ring is the one TLS provider of this program")]
    fn config(&self) -> Arc<rustls::ServerConfig> {
        let chain = vec![CertificateDer::from_pem_file(&self.certificate).unwrap()];
        let builder = rustls::ServerConfig::builder().with_no_client_auth();
        builder
            .with_single_cert(chain, PrivateKeyDer::from_pem_file(&self.key).unwrap())
            .unwrap()
            .into()
    }
}

pub struct Server {
    /// `ADDRESS:PORT`
    pub place: String,
    heads: Arc<Mutex<Vec<String>>>,
}

impl Server {
    pub fn echo(identity: Option<&Identity>) -> Self {
        Self::at("127.0.0.1", identity, |head| Some(head.into()))
    }

    /// `answer` gives the body for a request's head, or `None` for a 404.
    pub fn at(
        address: &str,
        identity: Option<&Identity>,
        answer: impl Fn(&str) -> Option<Vec<u8>> + Send + 'static,
    ) -> Self {
        let listener = TcpListener::bind((address, 0)).unwrap();
        let server =
            Self { place: listener.local_addr().unwrap().to_string(), heads: Arc::default() };
        let (config, heads) = (identity.map(Identity::config), server.heads.clone());
        let note = move |head: &str| {
            heads.lock().unwrap().push(head.to_owned());
            answer(head)
        };
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let _caller_left = match config.clone().map(rustls::ServerConnection::new) {
                    Some(tls) => serve(rustls::StreamOwned::new(tls.unwrap(), stream), &note),
                    None => serve(stream, &note),
                };
            }
        });
        server
    }

    pub fn heads(&self) -> Vec<String> {
        self.heads.lock().unwrap().clone()
    }
}

fn serve(
    stream: impl Read + Write,
    answer: impl Fn(&str) -> Option<Vec<u8>>,
) -> std::io::Result<()> {
    let (mut stream, mut head) = (BufReader::new(stream), String::new());
    while stream.read_line(&mut head)? > 2 {}
    let (status, body) =
        answer(&head).map_or(("404 Not Found", Vec::new()), |body| ("200 OK", body));
    let stream = stream.get_mut();
    write!(
        stream,
        "HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: {}\r\n\r\n",
        body.len()
    )?;
    stream.write_all(&body).and_then(|()| stream.flush())
}
