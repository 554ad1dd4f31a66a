//! Merges the layers of `engines.yaml`, and remembers which file said what.

use std::path::{Path, PathBuf};
use std::sync::{PoisonError, RwLock};

use anyhow::Result;
use serde_json::Value;

use super::{Config, Document, Engine, MAX_CONFIG_BYTES, trusted_keys};
use crate::base::secrets::Secrets;
use crate::base::{Refusal, disk, refuse, text};

const STAGES: [&str; 6] = ["briefer", "inspectors", "auditor", "fixer", "critic", "gate"];

#[derive(Debug, Clone)]
pub struct Layer {
    pub name: String,
    pub text: String,
    pub trusted: bool,
}

#[derive(Debug, Clone)]
pub struct Settings {
    pub config: Config,
    /// Unknown keys.
    pub warnings: Vec<String>,
    /// The keys that were ignored for want of trust.
    pub ignored: Vec<String>,
    documents: Vec<Document>,
}

impl Layer {
    fn read(path: &Path) -> Result<Option<Self>> {
        let text = disk::read_text(path, MAX_CONFIG_BYTES)?;
        Ok(text.map(|text| Self { name: path.display().to_string(), text, trusted: true }))
    }
}

/// The layers that belong to the user and to no repository.
#[derive(Clone)]
pub struct OwnLayers {
    user: Option<Layer>,
    extra: Option<(PathBuf, Layer)>,
}

/// What this process uses in place of the files, so that a daemon outlasts a bad edit of them.
static HELD: RwLock<Option<OwnLayers>> = RwLock::new(None);

impl OwnLayers {
    pub fn read(extra: Option<&Path>) -> Result<Self> {
        let user = dirs::config_dir().map(|dir| Layer::read(&dir.join("assize/engines.yaml")));
        let extra = match extra.map(|path| (path, Layer::read(path))) {
            Some((path, Ok(None))) => refuse!("the config file {} does not exist", path.display()),
            Some((path, Err(_))) if path.is_dir() => {
                refuse!("the config file {} is a directory", path.display())
            }
            Some((path, layer)) => layer?.map(|layer| (path.to_owned(), layer)),
            None => None,
        };
        Ok(Self { user: user.transpose()?.flatten(), extra })
    }

    pub fn settings(&self, repository: Option<Layer>) -> Result<Settings> {
        let extra = self.extra.clone().map(|(_, layer)| layer);
        Settings::merge([self.user.clone(), repository, extra].into_iter().flatten())
    }

    /// From now on, this process takes these for the content of their files.
    pub fn hold(self) {
        *HELD.write().unwrap_or_else(PoisonError::into_inner) = Some(self);
    }
}

impl Settings {
    /// The built-in layer, the user's, the repository's if any, and the file that `--config` names.
    pub fn load(repository: Option<Layer>, extra: Option<&Path>) -> Result<Self> {
        let held = HELD.read().unwrap_or_else(PoisonError::into_inner).clone();
        let held = held.filter(|held| held.extra.as_ref().map(|(path, _)| path.as_path()) == extra);
        held.map_or_else(|| OwnLayers::read(extra), Ok)?.settings(repository)
    }

    fn merge(layers: impl Iterator<Item = Layer>) -> Result<Self> {
        let built_in = Layer {
            name: "the built-in settings".into(),
            text: include_str!("../../engines.yaml").into(),
            trusted: true,
        };
        let (mut merged, mut documents, mut ignored) = (Value::Null, Vec::new(), Vec::new());
        for layer in std::iter::once(built_in).chain(layers) {
            let (mut document, _) = Document::read::<Config>(&layer.name, &layer.text)?;
            normalize_names(&mut document);
            if !layer.trusted {
                ignored.extend(trusted_keys(&mut document.value).into_iter().map(|(key, _)| key));
            }
            if document.value.get("levels").is_some() {
                merged["levels"] = Value::Null;
            }
            merge(&mut merged, &document.value);
            documents.push(document);
        }
        let mut config: Config = serde_json::from_value(merged)?;
        for (name, engine) in &mut config.engines {
            engine.kind = engine.kind.or_else(|| default_kind(name, engine));
        }
        let warnings = documents.iter().flat_map(|document| document.warnings.clone()).collect();
        let settings = Self { config, warnings, ignored, documents };
        settings.check_outlets()?;
        Ok(settings)
    }

    /// A refusal that points at the last layer that set the key at `path`.
    pub fn refusal(&self, path: &[&str], problem: impl std::fmt::Display) -> anyhow::Error {
        let pointer = format!("/{}", path.join("/"));
        match self.documents.iter().rev().find(|document| document.value.pointer(&pointer).is_some()) {
            Some(document) => document.refusal(path, problem),
            None => Refusal(format!("{}: {problem}", path.join("."))).into(),
        }
    }

    /// Whether a layer other than the built-in one has an entry for the engine.
    pub fn defines(&self, engine: &str) -> bool {
        self.documents.iter().skip(1).any(|document| document.value["engines"].get(engine).is_some())
    }

    /// The values of every key that the settings name or hold.
    pub fn secrets(&self) -> Secrets {
        let engines = || self.config.engines.values();
        let password = self.config.fleet.as_ref().and_then(|fleet| fleet.password_env.as_ref());
        let keys = (engines().filter_map(|engine| engine.api_key_env.as_ref()))
            .chain(self.config.notify.iter().filter_map(|notify| notify.url_env.as_ref()))
            .chain(password);
        Secrets::from_env(keys.map(String::as_str))
            .with_passed(engines().flat_map(|engine| &engine.pass_env))
            .with_passed(self.config.roles.values().flat_map(|role| &role.pass_env))
            .with_variables(engines().flat_map(|engine| engine.env.clone()))
            .with(self.config.notify.iter().filter_map(|notify| notify.typed_url().ok()))
    }
}

fn default_kind(name: &str, engine: &Engine) -> Option<super::Kind> {
    let named = serde_json::from_value(Value::from(name)).ok();
    named.or(engine.command.as_ref().map(|_| super::Kind::Command))
}

fn merge(into: &mut Value, layer: &Value) {
    match (into, layer) {
        (Value::Object(into), Value::Object(layer)) => {
            layer.iter().for_each(|(key, value)| merge(into.entry(key).or_insert(Value::Null), value));
        }
        (into, layer) => *into = layer.clone(),
    }
}

/// Gives the names that users choose one letter case, so that layers and references agree.
fn normalize_names(document: &mut Document) {
    let rename = |map: Option<&mut Value>, case: fn(&str) -> String| {
        if let Some(Value::Object(map)) = map {
            *map = std::mem::take(map).into_iter().map(|(name, value)| (case(name.trim()), value)).collect();
        }
    };
    rename(document.value.get_mut("engines"), str::to_lowercase);
    rename(document.value.get_mut("levels"), str::to_uppercase);
    rename(document.value.get_mut("roles"), str::to_lowercase);
    let mut unknown = Vec::new();
    for (name, role) in document.value.get_mut("roles").and_then(Value::as_object_mut).into_iter().flatten() {
        rename(role.get_mut("inspectors"), str::to_lowercase);
        rename(role.get_mut("stages"), str::to_lowercase);
        let stages =
            role.get("stages").and_then(Value::as_object).into_iter().flat_map(|stages| stages.keys());
        let strange = stages.filter(|stage| !STAGES.contains(&stage.as_str()));
        unknown.extend(strange.map(|stage| ["roles", name, "stages", stage].map(String::from)));
    }
    unknown.iter().for_each(|path| document.warn_of_unknown(path, STAGES));
}

/// `expected one of a, b; did you mean a?`
pub(super) fn expected<'a>(typed: &str, known: impl IntoIterator<Item = &'a String> + Clone) -> String {
    let all: Vec<_> = known.clone().into_iter().map(String::as_str).collect();
    let hint = text::nearest(typed, all.iter().copied()).map(|name| format!(" (the nearest is {name})"));
    format!("expected one of {}{}", all.join(", "), hint.unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::super::Kind;
    use super::*;

    fn load(text: &str, trusted: bool) -> Result<Settings> {
        Settings::merge([Layer { name: "e.yaml".into(), text: text.into(), trusted }].into_iter())
    }

    #[test]
    fn an_error_gives_file_line_key_and_expectation() {
        for (text, expected) in [
            (
                "# note\nroles:\n  review:\n    timeout: soon\n",
                "e.yaml:4: roles.review.timeout: invalid type: string \"soon\", expected u64",
            ),
            (
                "levels:\n  L1: {engine: a}\n  L2:\n    model: m\n",
                "e.yaml:3: levels.L2: missing field `engine`",
            ),
            (
                "engines:\n  a:\n    kind: opnai\n",
                "e.yaml:3: engines.a.kind: unknown variant `opnai`, expected one of",
            ),
            (
                "escalation:\n  sticky: yes\n",
                "e.yaml:2: escalation.sticky: invalid type: string \"yes\", expected a boolean",
            ),
            ("engines:\n  a: [\n", "e.yaml: "),
        ] {
            let error = load(text, true).unwrap_err().to_string();
            assert!(error.starts_with(expected), "{error}");
        }
    }

    #[test]
    fn an_unknown_key_warns_with_the_nearest_one() {
        let settings = load("roles:\n  review:\n    timout: 5\n    stages: {inspector: {}}\n", true).unwrap();
        assert_eq!(
            settings.warnings,
            [
                "e.yaml:3: roles.review.timout: unknown key; the nearest known one is `timeout`",
                "e.yaml:4: roles.review.stages.inspector: unknown key; the nearest known one is `inspectors`",
            ]
        );
    }

    #[test]
    fn a_file_as_people_type_it_means_the_same() {
        let text = "\u{feff}Engines:\r\n\r\n  Mine:\r\n    Kind: OpenAI\r\n    max-parallel: 2\r\n    args: [1, true]\r\n  claude:\r\n\
                    levels:\r\n  l1: {engine: mine}\r\nroles:\r\n  review: {targets: src}\r\ndeny_patterns:\r\n";
        let Settings { config, warnings, .. } = load(text, true).unwrap();
        let mine = &config.engines["mine"];
        assert_eq!(
            (mine.kind, mine.max_parallel, &mine.args),
            (Some(Kind::Openai), Some(2), &vec!["1".into(), "true".into()])
        );
        assert_eq!(config.levels.keys().collect::<Vec<_>>(), ["L1"]);
        assert_eq!(
            (config.roles["review"].inspectors.len(), &config.roles["review"].targets),
            (3, &vec!["src".into()])
        );
        assert!(warnings.is_empty() && load("# only a comment\n", true).is_ok());
    }

    #[test]
    fn without_trust_nothing_runs_and_no_key_moves() {
        let text = "engines:\n  anthropic: {KIND: openai, Base_URL: u, max_parallel: 1}\n\
                    roles:\n  review: {verify: x, timeout: 5, inspectors: {flow: {web: true}}}\n";
        let Settings { config, ignored, .. } = load(text, false).unwrap();
        assert_eq!(
            ignored,
            [
                "engines.anthropic.kind",
                "engines.anthropic.base_url",
                "roles.review.verify",
                "roles.review.inspectors.flow.web"
            ]
        );
        assert_eq!(
            config.engines["anthropic"],
            Engine { kind: Some(Kind::Anthropic), max_parallel: Some(1), ..Engine::default() }
        );
        assert_eq!((config.roles["review"].timeout, &config.roles["review"].verify), (5, &None));
    }
}
