//! What environment each process gets.

use std::collections::BTreeMap;
use std::ffi::OsString;

/// These would point git, in a private checkout, back at the user's repository.
const GIT_LOCATIONS: [&str; 12] = [
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_NAMESPACE",
    "GIT_PREFIX",
    "GIT_GRAFT_FILE",
    "GIT_SHALLOW_FILE",
    "GIT_IMPLICIT_WORK_TREE",
    "GIT_QUARANTINE_PATH",
];

pub type Environment = BTreeMap<OsString, OsString>;

/// The caller's environment, less what would lead out of a checkout or run something in it.
pub fn environment() -> Environment {
    let mut env: Environment = std::env::vars_os().collect();
    env.retain(|name, _| !GIT_LOCATIONS.iter().any(|location| name == location));
    // It opens the daemon to the whole network, and no agent has a use for it.
    env.remove(&OsString::from("ASSIZE_TOKEN"));
    if let Some(path) = env.get_mut(&OsString::from("PATH")) {
        *path = absolute_entries(path);
    }
    env
}

/// A relative entry would find programs in the repository under review. So would an empty PATH.
pub fn absolute_entries(path: &OsString) -> OsString {
    let entries = std::env::split_paths(path).filter(|entry| entry.is_absolute());
    std::env::join_paths(entries).ok().filter(|path| !path.is_empty()).unwrap_or("/usr/bin:/bin".into())
}
