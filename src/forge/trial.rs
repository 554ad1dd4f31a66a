//! Finds out whether the forges that the settings use take their tokens.

use std::time::Duration;

use anyhow::{Result, bail};
use serde::Serialize;

use super::Forges;
use super::client::Client;
use super::project::own_account;
use crate::base::secrets::Secrets;
use crate::config::Config;

/// A review waits longer for a forge, and tries again. Somebody who checks the settings wants an answer.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Serialize)]
pub struct CheckedForge {
    pub forge: String,
    pub url: String,
    /// Null where the forge knows the token. Only posting shows whether the token may write.
    pub problem: Option<String>,
}

/// Asks each forge that `config` defines or watches, and no other, whose its token is.
pub async fn try_tokens(config: &Config) -> Vec<CheckedForge> {
    let is_used = |name: &String| {
        config.forges.contains_key(name) || config.watch.iter().any(|it| it.forge.eq_ignore_ascii_case(name))
    };
    let used = Forges::of(config).0.into_iter().filter(|(name, _)| is_used(name));
    let checks = used.map(async |(name, config)| {
        let client = Client { name, config, repo: String::new() };
        let secrets = Secrets::default().with(client.token());
        let problem = try_token(&client).await.err().map(|error| secrets.redact(&format!("{error:#}")));
        CheckedForge { url: client.site().to_owned(), forge: client.name, problem }
    });
    futures::future::join_all(checks).await
}

async fn try_token(client: &Client) -> Result<()> {
    if client.token().is_none() {
        bail!("it has no token, which posting takes; {}", client.token_advice());
    }
    match tokio::time::timeout(PATIENCE, own_account(client)).await {
        Ok(account) => account.map(drop),
        Err(_) => bail!("{} did not answer within {} s", client.site(), PATIENCE.as_secs()),
    }
}
