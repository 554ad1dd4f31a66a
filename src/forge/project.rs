//! A repository on a forge, and all that assize asks of it.

use anyhow::{Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::Method;
use serde_json::{Value, json};

use super::client::{Client, encoded};
use super::types::{Check, Comment, Inline, Pull, Thread, User, number};
use super::{gitea, github, gitlab};
use crate::base::{refuse, text};
use crate::config::ForgeKind::{Gitea, Github, Gitlab};
use crate::config::{Address, ForgeConfig, ForgeKind};
use crate::repo::Source;

const STATUS_NAME: &str = "assize";
/// GitHub takes 140 characters.
const LONGEST_STATUS_BYTES: usize = 135;

/// The id of the account that the client's token belongs to. It asks about no repository.
pub(super) async fn own_account(client: &Client) -> Result<u64> {
    let id = match client.config.kind {
        Github => github::own_account(client).await?,
        Gitlab | Gitea => number(&client.get("/user").await?["id"]),
    };
    // An account that was deleted has no id either.
    ensure!(id != 0, "{} does not say whose the token is", client.site());
    Ok(id)
}

#[derive(Clone)]
pub struct Project(Client);

impl Project {
    pub fn new(name: &str, config: &ForgeConfig, repo: &str) -> Result<Self> {
        let parts: Vec<_> = repo.split('/').collect();
        let is_plain = |part: &&str| !matches!(*part, "" | "." | "..") && encoded(part) == *part;
        if !parts.iter().all(is_plain) || parts.len() < 2 || (parts.len() > 2 && config.kind != Gitlab) {
            refuse!("{repo:?} is not the name of a repository; write it as OWNER/NAME");
        }
        Ok(Self(Client { name: name.into(), config: config.clone(), repo: repo.into() }))
    }

    /// The forge, as the settings name it.
    pub fn forge(&self) -> &str {
        &self.0.name
    }

    pub fn repo(&self) -> &str {
        &self.0.repo
    }

    pub fn kind(&self) -> ForgeKind {
        self.0.config.kind
    }

    /// Its address in one spelling. Forges take a name in any letter case.
    pub fn url(&self) -> String {
        format!("{}/{}", self.0.site(), self.0.repo).to_lowercase()
    }

    pub fn address(&self) -> Result<Address> {
        Address::parse(&self.source().url).map_err(anyhow::Error::msg)
    }

    pub fn has_token(&self) -> bool {
        self.0.token().is_some()
    }

    pub fn require_token(&self) -> Result<()> {
        if !self.has_token() {
            refuse!("posting on {} takes a token; {}", self.0.site(), self.0.token_advice());
        }
        Ok(())
    }

    /// The secret that signs what assize keeps on a request, if the user gives one.
    pub fn secret(&self) -> Result<Option<String>> {
        let named = self.0.config.secret_env.as_deref();
        let secret =
            std::env::var(named.unwrap_or("ASSIZE_STATE_SECRET")).ok().filter(|it| !it.trim().is_empty());
        if let (Some(variable), None) = (named, &secret) {
            refuse!("{variable}, which forges.{}.secret_env names, is not set", self.forge());
        }
        Ok(secret)
    }

    /// Where git fetches it from.
    pub fn source(&self) -> Source {
        let user = if self.kind() == Gitlab { "oauth2" } else { "x-access-token" };
        let header =
            |token| format!("Authorization: Basic {}", BASE64_STANDARD.encode(format!("{user}:{token}")));
        let url = format!("{}/{}.git", self.0.site(), self.0.repo);
        Source { url, authorization: self.0.token().map(header), ca_file: self.0.config.ca_file.clone() }
    }

    /// The ref of the repository that has a request's last commit, also if that comes from a fork.
    pub fn head_ref(&self, pull: u64) -> String {
        format!("refs/{}/{pull}/head", if self.kind() == Gitlab { "merge-requests" } else { "pull" })
    }

    fn read_pull(&self, pull: &Value) -> Pull {
        if self.kind() == Gitlab { gitlab::pull(pull) } else { github::pull(pull) }
    }

    pub async fn pull(&self, number: u64) -> Result<Pull> {
        let list = if self.kind() == Gitlab { "merge_requests" } else { "pulls" };
        let pull = self.read_pull(&self.0.get(&format!("{list}/{number}")).await?);
        let is_id = pull.head.len() >= 40 && pull.head.bytes().all(|byte| byte.is_ascii_hexdigit());
        ensure!(is_id || !pull.is_open, "{} names no commit for the request {number}", self.0.site());
        Ok(pull)
    }

    /// The open requests, the last changed first. It turns a page only while the last request on it `is_new`.
    pub async fn open_pulls(&self, is_new: impl Fn(&Pull) -> bool) -> Result<Vec<Pull>> {
        let path = match self.kind() {
            Github => "pulls?state=open&sort=updated&direction=desc",
            Gitlab => "merge_requests?state=opened&order_by=updated_at&sort=desc",
            Gitea => "pulls?state=open&sort=recentupdate",
        };
        let listed = self.0.list(path, |last| is_new(&self.read_pull(last))).await?;
        Ok(listed.iter().map(|pull| self.read_pull(pull)).collect())
    }

    /// The id of the account that the token belongs to.
    pub async fn own_account(&self) -> Result<u64> {
        own_account(&self.0).await
    }

    /// Every comment on a request, the oldest first.
    pub async fn comments(&self, pull: u64) -> Result<Vec<Comment>> {
        let mut all = match self.kind() {
            Github => github::comments(&self.0, pull).await?,
            Gitlab => gitlab::comments(&self.0, pull).await?,
            Gitea => gitea::comments(&self.0, pull).await?,
        };
        all.sort_by_key(|comment| (comment.created_at, comment.id));
        all.dedup_by_key(|comment| comment.key());
        Ok(all)
    }

    /// It is `None` where the forge does not tell the token.
    pub async fn may_write(&self, user: &User) -> Result<Option<bool>> {
        match self.kind() {
            Github => github::may_write(&self.0, user).await.map(Some),
            Gitlab => gitlab::may_write(&self.0, user).await.map(Some),
            Gitea => gitea::may_write(&self.0, user).await,
        }
    }

    /// Posts in `thread`, or else on the request as a whole. Returns the new comment's id, which Gitea gives none in a thread.
    pub async fn add_comment(&self, pull: &Pull, thread: Option<&Thread>, body: &str) -> Result<u64> {
        let n = pull.number;
        let path = match thread {
            None if self.kind() == Gitlab => format!("merge_requests/{n}/notes"),
            None => format!("issues/{n}/comments"),
            Some(Thread::Root(first)) => format!("pulls/{n}/comments/{first}/replies"),
            Some(Thread::Discussion(id)) => format!("merge_requests/{n}/discussions/{}/notes", encoded(id)),
            Some(Thread::Line(file, line)) => {
                return gitea::reply(&self.0, pull, (file, *line), body).await.map(|()| 0);
            }
        };
        Ok(number(&self.0.write(Method::POST, &path, &json!({"body": body})).await?["id"]))
    }

    pub async fn edit_comment(&self, pull: u64, id: u64, thread: Option<&Thread>, body: &str) -> Result<()> {
        let (method, path) = match thread {
            None if self.kind() == Gitlab => (Method::PUT, format!("merge_requests/{pull}/notes/{id}")),
            Some(Thread::Discussion(thread)) => {
                (Method::PUT, format!("merge_requests/{pull}/discussions/{}/notes/{id}", encoded(thread)))
            }
            Some(Thread::Root(_)) => (Method::PATCH, format!("pulls/comments/{id}")),
            Some(Thread::Line(..)) | None => (Method::PATCH, format!("issues/comments/{id}")),
        };
        self.0.write(method, &path, &json!({"body": body})).await.map(drop)
    }

    /// Posts comments on lines, and says of each whether the forge took it. GitHub shows `note` above them.
    pub async fn add_inline(&self, pull: &Pull, comments: &[Inline], note: &str) -> Result<Vec<bool>> {
        let together = async |comments: &[Inline]| match self.kind() {
            Gitea => gitea::add_inline(&self.0, pull, comments).await,
            _ => github::add_inline(&self.0, pull, comments, note).await,
        };
        if self.kind() != Gitlab && comments.len() > 1 && together(comments).await? {
            return Ok(vec![true; comments.len()]);
        }
        // One line that GitHub does not show loses a whole review, and it does not say which.
        let mut taken = Vec::new();
        for comment in comments {
            taken.push(match self.kind() {
                Gitlab => gitlab::add_inline(&self.0, pull, comment).await?,
                _ => together(std::slice::from_ref(comment)).await?,
            });
        }
        Ok(taken)
    }

    /// Resolves each thread, or opens it again. Gitea has no way to.
    pub async fn resolve(&self, pull: u64, threads: &[(&Thread, bool)]) -> Result<()> {
        let mut roots = Vec::new();
        for (thread, is_resolved) in threads {
            match thread {
                Thread::Root(first) => roots.push((*first, *is_resolved)),
                Thread::Discussion(id) => {
                    let path = format!("merge_requests/{pull}/discussions/{}", encoded(id));
                    self.0.write(Method::PUT, &path, &json!({"resolved": is_resolved})).await?;
                }
                Thread::Line(..) => {}
            }
        }
        if roots.is_empty() { Ok(()) } else { github::resolve(&self.0, pull, &roots).await }
    }

    /// Removes a [`Comment::draft`], which the next review would submit along with its own comments.
    pub async fn discard_draft(&self, pull: u64, draft: u64) -> Result<()> {
        self.0.write(Method::DELETE, &format!("pulls/{pull}/reviews/{draft}"), &json!({})).await.map(drop)
    }

    pub async fn set_status(&self, pull: &Pull, commit: &str, check: Check, description: &str) -> Result<()> {
        let description = text::head(&text::one_line(description), LONGEST_STATUS_BYTES);
        let (state, name) = if self.kind() == Gitlab {
            (gitlab::state(check), "name")
        } else {
            (github::state(check), "context")
        };
        let mut status =
            json!({"state": state, name: STATUS_NAME, "description": description, "target_url": pull.url});
        let path = format!("statuses/{commit}");
        let mut reply = self.0.send(Method::POST, &path, Some(&status)).await?;
        // GitLab files a status under a branch or a pipeline, and a fork's commit has neither here.
        if self.kind() == Gitlab && reply.complaint().contains("References for commit") {
            status["ref"] = self.head_ref(pull.number).into();
            reply = self.0.send(Method::POST, &path, Some(&status)).await?;
        }
        // GitLab refuses to start what is running already.
        if check == Check::Pending && reply.is_invalid() && reply.complaint().contains("Cannot transition") {
            return Ok(());
        }
        self.0.accept("a commit status", reply).map(drop)
    }
}
