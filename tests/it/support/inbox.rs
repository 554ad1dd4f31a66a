//! A loopback server that keeps what it is sent: a webhook, a collector of spans, or a faulty bucket.

use std::sync::{Arc, Mutex};

use axum::body::Bytes;
use axum::http::{StatusCode, Uri};
use serde_json::Value;

#[derive(Debug, Clone)]
pub struct Letter {
    pub path: String,
    pub body: Bytes,
}

pub struct Inbox {
    pub url: String,
    letters: Arc<Mutex<Vec<Letter>>>,
    _runtime: tokio::runtime::Runtime,
}

impl Inbox {
    /// `status` gets a request's path and how many came to it before. For `None` no answer ever comes.
    pub fn start(status: fn(&str, usize) -> Option<u16>) -> Self {
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let (url, letters) =
            (format!("http://{}", listener.local_addr().unwrap()), Arc::<Mutex<Vec<Letter>>>::default());
        let kept = letters.clone();
        let receive = async move |uri: Uri, body: Bytes| {
            let status = {
                let mut kept = kept.lock().unwrap();
                let earlier = kept.iter().filter(|letter| letter.path == uri.path()).count();
                kept.push(Letter { path: uri.path().into(), body });
                status(uri.path(), earlier)
            };
            match status {
                Some(status) => (StatusCode::from_u16(status).unwrap(), [("etag", "\"1\"")]),
                None => std::future::pending().await,
            }
        };
        runtime.spawn(axum::serve(listener, axum::Router::new().fallback(receive)).into_future());
        Self { url, letters, _runtime: runtime }
    }

    pub fn letters(&self) -> Vec<Letter> {
        self.letters.lock().unwrap().clone()
    }

    /// The JSON bodies that came to `path`.
    pub fn json(&self, path: &str) -> Vec<Value> {
        let letters = self.letters().into_iter().filter(|letter| letter.path == path);
        letters.map(|letter| serde_json::from_slice(&letter.body).unwrap()).collect()
    }
}
