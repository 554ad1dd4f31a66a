//! What users put beside our records stays, and so does all that they may come back for.

use std::fs;
use std::path::Path;

use regex::Regex;

use crate::support::*;

/// The parts of the source that work in the state directory, and never in a user's repository.
const IN_THE_STATE_DIRECTORY: [&str; 12] = [
    "base/",
    "daemon/",
    "engine/",
    "launch/",
    "repo/",
    "store/",
    "cli/manual.rs",
    "dispatch/control.rs",
    "dispatch/engines.rs",
    "dispatch/gc.rs",
    "dispatch/logs.rs",
    "dispatch/finalize/shelf.rs",
];

#[test]
fn only_user_files_changes_a_repository() {
    let changes = Regex::new(
        r"\bfs::(write|copy|rename|remove_\w+|set_permissions|hard_link|symlink)\b|\bFile::(create\w*|options)\b|OpenOptions|\bdisk::(write|remove_dir)\b",
    )
    .unwrap();
    let src = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    for file in files_below(&src) {
        let name = file.strip_prefix(&src).unwrap().to_str().unwrap();
        let is_exempt = IN_THE_STATE_DIRECTORY.iter().any(|start| name.starts_with(start));
        if !name.ends_with(".rs") || name.contains("tests") || (is_exempt && name != "repo/apply.rs") {
            continue;
        }
        let source = fs::read_to_string(&file).unwrap();
        let code = source.split("#[cfg(test)]\nmod tests {").next().unwrap();
        for line in code.lines().filter(|line| !line.contains("remove_dir(&self.outbox(")) {
            assert!(!changes.is_match(line), "{name} goes around base::user_files: {}", line.trim());
        }
    }
}
