//! Lets one request fill the provider's cache before others with the same prefix are sent.
//!
//! A prefix can be read from the cache only once a reply to it has begun. Requests that start
//! together would each pay for all of it.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use tokio::sync::watch;

use crate::base::locked;

/// Providers cache no prefix under 1,024 tokens.
pub const LEAST_PREFIX_BYTES: usize = 4096;

/// A model that reasons in private may send nothing for minutes, long after it has read the prefix.
const MAX_WAIT: Duration = Duration::from_secs(10);

/// The shortest time for which a provider keeps a prefix.
const LIFETIME: Duration = Duration::from_secs(300);

static PREFIXES: Mutex<BTreeMap<String, (Instant, watch::Receiver<()>)>> = Mutex::new(BTreeMap::new());

/// Held by the first request. The others go when it is dropped: at the first token, or at a failure.
pub type Lead = watch::Sender<()>;

/// Takes the lead for `prefix`, or waits for whoever has it.
pub async fn lead_or_follow(prefix: String) -> Option<Lead> {
    let (since, mut first) = {
        let mut prefixes = locked(&PREFIXES);
        match prefixes.get(&prefix).filter(|(since, _)| since.elapsed() < LIFETIME) {
            Some(known) => known.clone(),
            None => {
                let (lead, first) = watch::channel(());
                prefixes.retain(|_, (since, _)| since.elapsed() < LIFETIME);
                prefixes.insert(prefix, (Instant::now(), first));
                return Some(lead);
            }
        }
    };
    let _ = tokio::time::timeout_at((since + MAX_WAIT).into(), first.changed()).await;
    None
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[tokio::test]
    async fn followers_wait_for_the_lead_and_no_longer() {
        let lead = lead_or_follow("a".into()).await.unwrap();
        let mut follower = Box::pin(lead_or_follow("a".into()));
        assert!(follower.as_mut().now_or_never().is_none());
        assert!(lead_or_follow("b".into()).await.is_some());
        drop(lead);
        assert!(matches!(follower.now_or_never(), Some(None)));
        assert!(matches!(lead_or_follow("a".into()).now_or_never(), Some(None)));
    }
}
