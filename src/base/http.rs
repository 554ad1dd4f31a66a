//! The process's HTTP clients.

use std::net::IpAddr;
use std::sync::OnceLock;
use std::time::Duration;

use reqwest::{Client, Url, redirect};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(8);

/// The shared client for `url`. It follows no redirect, so a key goes only where it was sent, and it
/// reaches loopback without a proxy.
pub fn client(url: &Url) -> Result<Client, String> {
    static CLIENTS: [[OnceLock<Result<Client, String>>; 2]; 2] =
        [const { [const { OnceLock::new() }; 2] }; 2];
    let (local, secure) = (is_loopback(url), url.scheme() == "https");
    CLIENTS[usize::from(local)][usize::from(secure)].get_or_init(|| build(local, secure)).clone()
}

/// A client that sends every request to a Unix socket.
pub fn socket_client(socket: &std::path::Path) -> reqwest::Result<Client> {
    builder(true, false).unix_socket(socket).build()
}

fn build(local: bool, secure: bool) -> Result<Client, String> {
    builder(local, secure)
        .build()
        .map_err(|error| format!("cannot set up HTTP: {:#}", anyhow::Error::from(error)))
}

/// Needed before any HTTP client is built, also one that a library builds.
pub fn install_tls() {
    // This fails only where a provider is installed already.
    #[expect(deprecated, reason = "ring has no post-quantum key exchange; the other crates here all use it")]
    let _ = rustls::crypto::ring::default_provider().install_default();
}

fn builder(local: bool, secure: bool) -> reqwest::ClientBuilder {
    install_tls();
    let mut builder = Client::builder()
        .user_agent(concat!("assize/", env!("CARGO_PKG_VERSION")))
        .redirect(redirect::Policy::none())
        .connect_timeout(CONNECT_TIMEOUT);
    if local {
        builder = builder.no_proxy();
    }
    if local && !secure {
        // A local model then works on a machine without root certificates, and starts sooner.
        builder = builder.tls_certs_only([]);
    }
    builder
}

fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback() || ip.is_unspecified())
}
