//! A real Ollama on loopback, with the smallest model.

use std::fs::File;
use std::process::{Child, Command, Stdio};

use super::{InTime, Mock, Ran, Request, program, put, tool, wait_until};

pub const GGUF: &str = "models/HuggingFaceTB/SmolLM2-135M-Instruct.gguf";

/// So small a model copies the prompt's example, which is no answer. Here the last thing that it reads is a better one.
const TEMPLATE: &str = r#"{{ range .Messages }}<|im_start|>{{ .Role }}
{{ .Content }}<|im_end|>
{{ end }}{{ range 3 }}<|im_start|>assistant
{"issues": []}<|im_end|>
<|im_start|>user
Say that again.<|im_end|>
{{ end }}<|im_start|>assistant
"#;

/// It ends with this value, or with the thread that started it. Its one model is `tiny`, with a window of 8,192 tokens.
pub struct Ollama {
    server: Child,
    /// Such as `127.0.0.1:4242`.
    pub host: String,
    _home: tempfile::TempDir,
    _proxy: Mock,
}

impl Ollama {
    pub fn start() -> Self {
        let (home, proxy) = (tempfile::tempdir().unwrap(), Mock::start(Request::plain_answer));
        let log = home.path().join("log");
        let ollama = |host: &str| {
            let mut command = Command::new(program("setpriv"));
            command
                .args(["--pdeathsig", "KILL"])
                .arg(tool("ollama/bin/ollama"))
                .env_clear()
                .stdin(Stdio::null());
            command.env("PATH", "/usr/bin:/bin").env("HOME", home.path()).env("OLLAMA_HOST", host);
            // Should it still call its maker, that ends at the mock.
            command.env("OLLAMA_NO_CLOUD", "1").env("HTTPS_PROXY", &proxy.url);
            command
        };
        let mut server = ollama("127.0.0.1:0");
        let mut server =
            server.arg("serve").stdout(Stdio::null()).stderr(File::create(&log).unwrap()).spawn().unwrap();
        let mut host = String::new();
        wait_until("Ollama listens", || {
            let log = String::from_utf8_lossy(&std::fs::read(&log).unwrap()).into_owned();
            assert!(server.try_wait().unwrap().is_none(), "Ollama ended:\n{log}");
            let found = log.split_once("Listening on ").and_then(|(_, rest)| rest.split_once(' '));
            found.map(|(address, _)| host = address.into()).is_some()
        });
        // Its threads spin while they wait for each other, so on a busy machine one is fastest.
        let (recipe, settings) =
            (home.path().join("Modelfile"), "PARAMETER num_thread 1\nPARAMETER temperature 0");
        put(&recipe, format!("FROM {}\n{settings}\nTEMPLATE \"\"\"{TEMPLATE}\"\"\"\n", tool(GGUF).display()));
        Ran::from(ollama(&host).args(["create", "tiny", "-f"]).arg(recipe).output_in_time()).exits(0);
        Self { server, host, _home: home, _proxy: proxy }
    }
}

impl Drop for Ollama {
    fn drop(&mut self) {
        // On this signal it also ends the process that runs its model.
        let _ = rustix::process::kill_process(
            rustix::process::Pid::from_child(&self.server),
            rustix::process::Signal::TERM,
        );
        let _ = self.server.wait();
    }
}
