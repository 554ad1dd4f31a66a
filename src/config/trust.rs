//! Which keys of a repository's own file count before `assize trust`.
//!
//! It is a list of what is harmless, so a key that is added later needs trust unless it is named here.

use serde_json::Value;

/// Takes the keys that need trust out of a layer, and returns each with its value.
pub fn trusted_keys(layer: &mut Value) -> Vec<(String, Value)> {
    let mut taken = Vec::new();
    take(layer, &mut Vec::new(), &mut taken);
    taken
}

fn take(value: &mut Value, path: &mut Vec<String>, taken: &mut Vec<(String, Value)>) {
    let Some(map) = value.as_object_mut() else { return };
    map.retain(|key, child| {
        path.push(key.clone());
        let steps: Vec<_> = path.iter().map(String::as_str).collect();
        let needs_trust = match steps[..] {
            ["levels" | "escalation" | "deny_patterns", ..] => false,
            ["engines"] | ["engines", _] | ["engines", _, "effort_support" | "max_parallel"] => false,
            ["roles", _, "verify" | "carry" | "pass_env"] => true,
            ["roles", _, "inspectors", _, "web"] => *child == true,
            ["roles", ..] => false,
            _ => true,
        };
        match needs_trust {
            true => taken.push((path.join("."), child.take())),
            false => take(child, path, taken),
        }
        path.pop();
        !needs_trust
    });
}
