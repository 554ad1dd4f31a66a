//! Which request of which forge a URL or a number means.

use anyhow::Result;
use indexmap::IndexMap;
use reqwest::Url;

use super::Project;
use crate::base::refuse;
use crate::config::{Config, ForgeConfig, ForgeKind, remote_url, web_url};

/// The forges that may be asked: the user's own first, and then the built-in ones.
pub struct Forges(pub(super) IndexMap<String, ForgeConfig>);

/// What `url` has below the forge's own address, if it is on that forge. Over ssh, only the host has to be the same.
fn path_on(forge: &ForgeConfig, url: &Url) -> Option<String> {
    let site = web_url(&forge.url)?;
    let path = match url.scheme() {
        "ssh" if url.host_str()?.eq_ignore_ascii_case(site.host_str()?) => url.path(),
        _ if url.origin() == site.origin() => url.path().strip_prefix(site.path().trim_end_matches('/'))?,
        _ => return None,
    };
    Some(path.strip_prefix('/')?.trim_matches('/').to_owned())
}

impl Forges {
    pub fn of(config: &Config) -> Self {
        let mut forges = config.forges.clone();
        for (name, forge) in ForgeConfig::built_in() {
            forges.entry(name).or_insert(forge);
        }
        Self(forges)
    }

    pub fn project(&self, forge: &str, repo: &str) -> Result<Project> {
        let Some((name, config)) = self.0.iter().find(|(name, _)| name.eq_ignore_ascii_case(forge)) else {
            refuse!(
                "there is no forge {forge}; the settings have {}",
                Vec::from_iter(self.0.keys().cloned()).join(", ")
            );
        };
        Project::new(name, config, repo.trim().trim_matches('/'))
    }

    /// The project that a remote's address leads to.
    pub fn of_remote(&self, address: &str) -> Option<Project> {
        let url = remote_url(address)?;
        self.0.iter().find_map(|(name, forge)| {
            Project::new(name, forge, path_on(forge, &url)?.trim_end_matches(".git")).ok()
        })
    }

    /// The request that the user `typed`. A number is of the first of the `remotes` that is on a known forge.
    pub fn find(&self, typed: &str, mut remotes: Vec<(String, String)>) -> Result<(Project, u64)> {
        if let Ok(number @ 1..) = typed.trim().trim_start_matches(['#', '!']).parse() {
            // The requests of a fork's author are in the repository that it was forked from.
            remotes.sort_by_key(|(name, _)| (name != "upstream", name != "origin"));
            match remotes.iter().find_map(|(_, address)| self.of_remote(address)) {
                Some(project) => return Ok((project, number)),
                None => refuse!(
                    "no remote here is on a forge that assize knows; give --pr the request's URL, or add the forge under \
                     `forges` in your own engines.yaml"
                ),
            }
        }
        let Some(url) = web_url(typed.trim()) else {
            refuse!("--pr takes the number of a request, or its URL")
        };
        let Some((name, forge, path)) =
            self.0.iter().find_map(|(name, forge)| Some((name, forge, path_on(forge, &url)?)))
        else {
            refuse!(
                "{} is no forge that assize knows; add it under `forges` in your own engines.yaml, with its kind, url and token_env",
                url.origin().ascii_serialization()
            );
        };
        let joint = match forge.kind {
            ForgeKind::Github => "/pull/",
            ForgeKind::Gitlab => "/-/merge_requests/",
            ForgeKind::Gitea => "/pulls/",
        };
        match path
            .rsplit_once(joint)
            .and_then(|(repo, rest)| Some((repo, rest.split('/').next()?.parse().ok()?)))
        {
            Some((repo, number)) => Ok((Project::new(name, forge, repo)?, number)),
            None => refuse!(
                "that URL is of no request; one looks like {}/OWNER/NAME{joint}NUMBER",
                forge.url.trim_end_matches('/')
            ),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn find(typed: &str, remotes: &[(&str, &str)]) -> Result<String> {
        let own =
            serde_json::json!({"forges": {"work": {"kind": "gitea", "url": "https://example.com/git/"}}});
        let remotes = remotes.iter().map(|(name, url)| (name.to_string(), url.to_string())).collect();
        let (project, number) = Forges::of(&serde_json::from_value(own)?).find(typed, remotes)?;
        Ok(format!("{} {} {number}", project.forge(), project.repo()))
    }

    #[test]
    fn a_request_is_known_by_any_of_its_pages() {
        for (url, found) in [
            ("https://github.com/a/b/pull/7/files#diff-1", "github a/b 7"),
            (" https://GitHub.com/a/pull/pull/7 ", "github a/pull 7"),
            ("https://gitlab.com/a/b/c/-/merge_requests/7/diffs?x=1", "gitlab a/b/c 7"),
            ("https://example.com/git/a/b/pulls/7", "work a/b 7"),
        ] {
            assert_eq!(find(url, &[]).unwrap(), found);
        }
    }

    #[test]
    fn a_url_that_only_resembles_a_forge_is_refused() {
        for url in [
            "https://github.com.example.org/a/b/pull/7",
            "https://github.com@example.org/a/b/pull/7",
            "http://github.com/a/b/pull/7",
            "https://github.com:8443/a/b/pull/7",
            "https://example.com/gitx/a/b/pulls/7",
            "https://github.com/a/b%2f..%2fc/pull/7",
            "https://github.com/a/b/issues/7",
        ] {
            assert!(find(url, &[]).is_err(), "{url}");
        }
    }

    #[test]
    fn a_number_is_of_the_upstream_before_the_origin() {
        let (fork, upstream) =
            (("origin", "git@github.com:me/b.git"), ("upstream", "https://u:p@github.com/a/b"));
        assert_eq!(find("#7", &[fork, upstream]).unwrap(), "github a/b 7");
        assert_eq!(find("7", &[("disk", "/srv/b.git"), fork]).unwrap(), "github me/b 7");
        assert_eq!(find("!7", &[("x", "ssh://git@example.com:2222/a/b.git")]).unwrap(), "work a/b 7");
    }
}
