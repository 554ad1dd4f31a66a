//! How `engines.yaml` describes a fleet. It names secrets and holds none.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Seconds;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct FleetConfig {
    /// The NATS server, such as `nats://127.0.0.1:4222`, or several parted by commas. `tls://` requires TLS.
    pub url: String,
    /// After so long without a sign of life, a worker's jobs go to other workers. By default 30 seconds.
    pub lease: Option<Seconds>,
    /// How many servers keep each stream. By default 3 in a cluster, else 1.
    pub replicas: Option<usize>,
    /// A NATS `.creds` file, which holds a user's JWT and seed.
    pub credentials_file: Option<PathBuf>,
    /// The user to connect as.
    pub user: Option<String>,
    /// The environment variable that holds the user's password or, without a `user`, a token.
    pub password_env: Option<String>,
    /// The certificates to trust in place of the system's, as PEM.
    pub ca_file: Option<PathBuf>,
    /// This client's certificate, as PEM.
    pub cert_file: Option<PathBuf>,
    /// The key of `cert_file`, as PEM.
    pub key_file: Option<PathBuf>,
}
