//! Requests to one repository of a forge: its token, its pages, its rate limit and its refusals.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::header::HeaderMap;
use reqwest::{Method, StatusCode, Url};
use serde_json::Value;

use crate::base::{Millis, Refusal, http, locked, now, stamp, text, until};
use crate::config::{ForgeConfig, ForgeKind};

const TIMEOUT: Duration = Duration::from_secs(60);
/// A rate limit that ends within this time is waited for.
const LONGEST_WAIT: Duration = Duration::from_secs(120);
/// How long a limit is taken to last whose end the forge does not name.
const UNNAMED_WAIT_MS: Millis = 60_000;
const TRIES: u32 = 4;
/// A list with more pages is refused, since a part of it would have comments repeated.
const MOST_PAGES: usize = 200;

/// For each forge that has set a limit, when this process may ask it again.
static NOT_BEFORE: Mutex<BTreeMap<String, Millis>> = Mutex::new(BTreeMap::new());

#[derive(Clone)]
pub struct Client {
    /// The forge, as the settings name it.
    pub name: String,
    pub config: ForgeConfig,
    /// Such as `team/app`. It is empty where only the token is tried.
    pub repo: String,
}

pub struct Reply {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Value,
}

impl Reply {
    fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    fn number(&self, name: &str) -> Option<Millis> {
        self.header(name)?.parse().ok()
    }

    /// When the forge takes requests again, if the account has used up its share.
    fn limit_ends(&self) -> Option<Millis> {
        let of_window = ["x-ratelimit", "ratelimit"].into_iter().find_map(|prefix| {
            self.number(&format!("{prefix}-remaining")).filter(|left| *left == 0)?;
            Some(self.number(&format!("{prefix}-reset"))?.saturating_mul(1000))
        });
        let named =
            self.number("retry-after").map(|seconds| now().saturating_add(seconds.saturating_mul(1000)));
        let is_limit = self.status == StatusCode::TOO_MANY_REQUESTS
            || (self.status == StatusCode::FORBIDDEN && self.complaint().contains("rate limit"));
        named.or(of_window).or(is_limit.then(|| now() + UNNAMED_WAIT_MS))
    }

    /// What the forge says is wrong.
    pub fn complaint(&self) -> String {
        let parts = ["message", "error", "error_description", "errors"].map(|key| &self.body[key]);
        let said = parts
            .into_iter()
            .filter(|part| !part.is_null())
            .map(|part| part.as_str().map_or(part.to_string(), String::from));
        text::first_words(&text::one_line(&Vec::from_iter(said).join("; ")), 300)
    }

    /// Whether the forge has refused what the request held, and would refuse it again.
    pub fn is_invalid(&self) -> bool {
        matches!(self.status, StatusCode::BAD_REQUEST | StatusCode::UNPROCESSABLE_ENTITY)
    }
}

/// One part of a path.
pub fn encoded(part: &str) -> String {
    const RESERVED: &percent_encoding::AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
    utf8_percent_encode(part, RESERVED).to_string()
}

impl Client {
    /// The address of its pages, without a slash at the end.
    pub fn site(&self) -> &str {
        self.config.url.trim_end_matches('/')
    }

    pub fn token(&self) -> Option<String> {
        let token = std::env::var(self.config.token_env.as_ref()?).ok()?;
        Some(token.trim().to_owned()).filter(|token| !token.is_empty())
    }

    /// How the user gives the forge a token.
    pub fn token_advice(&self) -> String {
        let rights = match self.config.kind {
            ForgeKind::Github => "may read contents, and write pull requests and commit statuses",
            ForgeKind::Gitlab => "has the scope api, and the role Developer or above",
            ForgeKind::Gitea => {
                "has the scopes write:repository, write:issue, read:user and read:organization, of an account that may write"
            }
        };
        match &self.config.token_env {
            Some(variable) => format!("set {variable} to a token that {rights}"),
            None => format!("name in forges.{}.token_env a variable with a token that {rights}", self.name),
        }
    }

    /// A `path` that starts with a slash is the API's own, and any other is below the repository.
    fn address(&self, path: &str) -> Result<Url> {
        let (site, repo) = (self.site(), &self.repo);
        let (api, own) = match self.config.kind {
            ForgeKind::Github if site == "https://github.com" => {
                ("https://api.github.com".into(), format!("repos/{repo}"))
            }
            ForgeKind::Github if path == "/graphql" => (format!("{site}/api"), String::new()),
            ForgeKind::Github => (format!("{site}/api/v3"), format!("repos/{repo}")),
            ForgeKind::Gitlab => (format!("{site}/api/v4"), format!("projects/{}", encoded(repo))),
            ForgeKind::Gitea => (format!("{site}/api/v1"), format!("repos/{repo}")),
        };
        Ok(Url::parse(&if path.starts_with('/') {
            format!("{api}{path}")
        } else {
            format!("{api}/{own}/{path}")
        })?)
    }

    async fn send_once(&self, method: &Method, url: &Url, body: Option<&Value>) -> Result<Reply> {
        let client = http::client(url, self.config.ca_file.as_deref()).map_err(Refusal)?;
        let mut request =
            client.request(method.clone(), url.clone()).timeout(TIMEOUT).header("accept", "application/json");
        if let Some(token) = self.token() {
            request = request.bearer_auth(token);
        }
        if let Some(body) = body {
            request = request.json(body);
        }
        let response = request.send().await.map_err(reqwest::Error::without_url)?;
        let (status, headers, bytes) =
            (response.status(), response.headers().clone(), response.bytes().await?);
        let body = serde_json::from_slice(&bytes).unwrap_or(Value::Null);
        Ok(Reply { status, headers, body })
    }

    /// The forge's reply, whatever its status. Only a read is repeated after a failure, as a write may have been done.
    pub async fn send(&self, method: Method, path: &str, body: Option<&Value>) -> Result<Reply> {
        let (url, mut tries) = (self.address(path)?, 0);
        loop {
            let not_before = locked(&NOT_BEFORE).get(self.site()).copied().unwrap_or(0);
            if until(not_before) > LONGEST_WAIT {
                bail!(
                    "the rate limit of {} is used up until {}; try again then",
                    self.site(),
                    stamp(not_before)
                );
            }
            tokio::time::sleep(until(not_before)).await;
            tries += 1;
            let reply = self.send_once(&method, &url, body).await;
            let limit_ends = reply.as_ref().ok().and_then(Reply::limit_ends);
            locked(&NOT_BEFORE).extend(limit_ends.map(|end| (self.site().to_owned(), end)));
            match reply {
                Ok(reply) if limit_ends.is_some() && matches!(reply.status.as_u16(), 403 | 429) => {
                    anyhow::ensure!(
                        tries < TRIES,
                        "{} keeps refusing for its rate limit; try again later",
                        self.site()
                    );
                    continue;
                }
                Ok(reply) if !reply.status.is_server_error() => return Ok(reply),
                Err(error) if error.is::<Refusal>() => return Err(error),
                last if method != Method::GET || tries == TRIES => {
                    return last.with_context(|| format!("cannot reach {}", self.site()));
                }
                _ => tokio::time::sleep(Duration::from_millis(250 << tries)).await,
            }
        }
    }

    /// The body of a reply that says yes. For any other, the error says what to do.
    pub fn accept(&self, what: &str, reply: Reply) -> Result<Value> {
        let (site, repo, said, advice) = (self.site(), &self.repo, reply.complaint(), self.token_advice());
        let what = if repo.is_empty() { what.to_owned() } else { format!("{what} in {repo}") };
        let refusal = match reply.status.as_u16() {
            200..300 => return Ok(reply.body),
            300..=399 => format!(
                "{site} sends {what} on to another address, which gets no token; if the repository or the forge has moved, use its new name"
            ),
            401 | 403 | 404 if self.token().is_none() => {
                format!("{site} shows no {what} without a token; check the name, or {advice}")
            }
            401 => format!("{site} does not take the token ({said}); {advice}"),
            403 => format!("{site} forbids the token {what} ({said}); {advice}"),
            404 => format!("{site} has no {what}, or hides it from the token; check the name, or {advice}"),
            _ => return Err(anyhow!("{site} answered {} to {what}: {said}", reply.status)),
        };
        Err(Refusal(refusal).into())
    }

    pub async fn get(&self, path: &str) -> Result<Value> {
        let body = self.accept(without_query(path), self.send(Method::GET, path, None).await?)?;
        self.require_json(body)
    }

    pub async fn write(&self, method: Method, path: &str, body: &Value) -> Result<Value> {
        self.accept(&format!("{method} {path}"), self.send(method.clone(), path, Some(body)).await?)
    }

    /// [`Self::write`] of comments on lines. It is `false` where the forge does not take their places.
    pub async fn offer(&self, path: &str, body: &Value) -> Result<bool> {
        let reply = self.send(Method::POST, path, Some(body)).await?;
        if reply.is_invalid() {
            tracing::info!("{} refused a comment on a line: {}", self.site(), reply.complaint());
            return Ok(false);
        }
        self.accept(&format!("POST {path}"), reply).map(|_| true)
    }

    fn require_json(&self, body: Value) -> Result<Value> {
        let name = &self.name;
        let wrong = || {
            Refusal(format!(
                "{} answers with no JSON; check the url and the kind of forges.{name}",
                self.site()
            ))
        };
        Ok(Some(body).filter(|body| !body.is_null()).ok_or_else(wrong)?)
    }

    /// The entries of a list, page by page for as long as `is_wanted` holds for the last one.
    ///
    /// It counts the pages itself, so that no link of the forge's decides where the token goes.
    pub async fn list(&self, path: &str, is_wanted: impl Fn(&Value) -> bool) -> Result<Vec<Value>> {
        let size = if self.config.kind == ForgeKind::Gitea { "limit=50" } else { "per_page=100" };
        let (mut all, joint) = (Vec::new(), if path.contains('?') { '&' } else { '?' });
        for page in 1..=MOST_PAGES {
            let reply = self.send(Method::GET, &format!("{path}{joint}{size}&page={page}"), None).await?;
            let (total, has_next) = (
                reply.number("x-total-count"),
                reply.header("link").is_some_and(|link| link.contains("rel=\"next\"")),
            );
            let entries: Vec<Value> =
                serde_json::from_value(self.require_json(self.accept(without_query(path), reply)?)?)?;
            let goes_on = entries.last().is_some_and(&is_wanted);
            all.extend(entries);
            if !goes_on || !total.map_or(has_next, |total| (all.len() as i64) < total) {
                return Ok(all);
            }
        }
        Err(Refusal(format!(
            "{} in {} has over {MOST_PAGES} pages, which is the limit",
            without_query(path),
            self.repo
        ))
        .into())
    }
}

fn without_query(path: &str) -> &str {
    path.split('?').next().unwrap_or(path)
}
