//! A real language model on loopback: the smallest that obeys a JSON Schema.

use std::fs::{self, File};
use std::process::{Child, Command, Stdio};

use super::{GGUF, program, tool, wait_until};

const CONTEXT_TOKENS: u32 = 8192;
/// The model's own chat template, except that it hides the bracket that opens each placeholder of a prompt's example. So
/// small a model copies those now and then, which is no answer, and a test would pass or fail by chance.
const TEMPLATE: &str = r#"{% for message in messages %}<|im_start|>{{ message.role }}
{{ message.content | replace('"<', '"') }}<|im_end|>
{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant
{% endif %}"#;

/// A llama.cpp server that ends with this value, or with the thread that started it.
/// The model's judgement is poor, so tests assert only the shape of what it says.
pub struct LocalModel {
    server: Child,
    /// Such as `http://127.0.0.1:4242`.
    pub url: String,
}

impl LocalModel {
    pub fn start() -> Self {
        let log = tempfile::NamedTempFile::new().unwrap();
        let server = Command::new(program("setpriv"))
            .args(["--pdeathsig", "KILL", concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/serve-model")])
            .arg(tool(GGUF))
            // Its threads spin while they wait for each other, so on a busy machine one is fastest.
            .args(["--threads", "1", "--seed", "1", "--ctx-size", &CONTEXT_TOKENS.to_string()])
            .args(["--chat-template", TEMPLATE])
            .env_clear()
            .env("PATH", "/usr/bin:/bin")
            .env("HOME", "/nonexistent")
            .env("ASSIZE_TOOLS", tool(""))
            .stdout(Stdio::null())
            .stderr(File::create(log.path()).unwrap())
            .spawn()
            .unwrap();
        let mut model = Self { server, url: String::new() };
        wait_until("llama.cpp listens", || {
            let log = String::from_utf8_lossy(&fs::read(log.path()).unwrap()).into_owned();
            assert!(model.server.try_wait().unwrap().is_none(), "llama.cpp ended:\n{log}");
            let url = log.split_once("listening on ").and_then(|(_, rest)| rest.split_once('\n'));
            url.map(|(url, _)| model.url = url.into()).is_some()
        });
        model
    }

    /// An `engines.yaml` whose one level, L1, is this model.
    pub fn config(&self) -> String {
        format!(
            "engines:\n  local: {{kind: openai, base_url: \"{}/v1\", max_parallel: 1, max_output_tokens: 2000, \
             tools: false}}\nlevels:\n  L1: {{engine: local, model: smollm2, context_tokens: {CONTEXT_TOKENS}}}\n",
            self.url
        )
    }
}

impl Drop for LocalModel {
    fn drop(&mut self) {
        let _ = self.server.kill();
        let _ = self.server.wait();
    }
}
