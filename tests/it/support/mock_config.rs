//! Points a sandbox at mock endpoints.

use super::{Api, Mock, Sandbox};

/// The APIs that assize itself speaks.
pub const HTTP_APIS: [Api; 3] = [Api::Chat, Api::Responses, Api::Anthropic];

/// The key of every engine from [`Mock::engine`].
pub const MOCK_KEY: &str = "mock-key-0123456789";

impl Mock {
    /// An engine on this mock, as YAML. `more` holds further keys, such as `tools: false`.
    pub fn engine(&self, api: Api, more: &str) -> String {
        let kind = match api {
            Api::Anthropic => "anthropic",
            Api::Responses => "openai, api: responses",
            _ => "openai",
        };
        format!("{{kind: {kind}, base_url: \"{}/v1\", api_key_env: MOCK_KEY, {more}}}", self.url)
    }
}

impl Sandbox {
    /// [`Sandbox::new`] with one level, on the mock.
    pub fn on(mock: &Mock, api: Api) -> Self {
        Self::on_engines(&[mock.engine(api, "")], "")
    }

    /// [`Sandbox::new`] with a level for each engine, and every stage starting at L1. `level` holds
    /// further keys of each level.
    pub fn on_engines(engines: &[String], level: &str) -> Self {
        let mut sandbox = Self::new();
        sandbox.set_env("MOCK_KEY", MOCK_KEY);
        let (mut described, mut levels) = (String::new(), String::new());
        for (engine, n) in engines.iter().zip(1..) {
            described += &format!("  api{n}: {engine}\n");
            levels += &format!("  L{n}: {{engine: api{n}, model: m, {level}}}\n");
        }
        let stages =
            ["briefer", "inspectors", "auditor"].map(|stage| format!("{stage}: {{start_level: L1}}"));
        let stages = stages.join(", ");
        sandbox.config(&format!(
            "engines:\n{described}levels:\n{levels}roles:\n  review:\n    stages: {{{stages}}}\n"
        ));
        sandbox
    }
}
