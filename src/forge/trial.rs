//! Finds out whether the forges that the settings use take their tokens.

use std::time::Duration;

use anyhow::{Result, bail};
use serde::Serialize;

use super::Forges;
use super::client::Client;
use super::project::own_account;
use crate::base::secrets::Secrets;
use crate::config::{Config, ForgeConfig};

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
    let checks = in_use(config).into_iter().map(async |(name, config)| {
        let client = Client { name, config, repo: String::new() };
        let secrets = Secrets::default().with(client.token());
        let problem = try_token(&client).await.err().map(|error| secrets.redact(&format!("{error:#}")));
        CheckedForge { url: client.site().to_owned(), forge: client.name, problem }
    });
    futures::future::join_all(checks).await
}

fn in_use(config: &Config) -> Vec<(String, ForgeConfig)> {
    let forges = Forges::of(config);
    let watched: Vec<_> =
        config.watch.iter().filter_map(|it| forges.project(&it.forge, &it.repo).ok()).collect();
    let is_used =
        |name: &String| config.forges.contains_key(name) || watched.iter().any(|it| it.forge() == name);
    forges.0.into_iter().filter(|(name, _)| is_used(name)).collect()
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_built_in_forge_is_asked_only_where_a_watch_means_it() {
        let asked = |settings| {
            let used = in_use(&serde_json::from_value(settings).unwrap());
            Vec::from_iter(used.into_iter().map(|(_, forge)| forge.url))
        };
        let watch = json!([{"forge": "GitHub", "repo": "a/b"}]);
        let own = json!({"GitHub": {"kind": "github", "url": "https://example.com"}});
        assert_eq!(asked(json!({})), [""; 0]);
        assert_eq!(asked(json!({"watch": watch})), ["https://github.com"]);
        assert_eq!(asked(json!({"watch": watch, "forges": own})), ["https://example.com"]);
    }
}
