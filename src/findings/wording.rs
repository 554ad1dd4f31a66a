//! Compares what a model wrote with what it was asked, whatever its case and punctuation.

/// The examples of answers that the reviewing agents are shown.
const EXAMPLES: [&str; 6] = [
    include_str!("../../prompts/answers/inspector.md"),
    include_str!("../../prompts/answers/inspector-unscored.md"),
    include_str!("../../prompts/answers/auditor.md"),
    include_str!("../../prompts/answers/critic.md"),
    include_str!("../../prompts/answers/critic-standing.md"),
    include_str!("../../prompts/answers/gate.md"),
];

/// The letters and digits of `text` in lower case, with one space between words.
pub fn words(text: &str) -> String {
    let lower = text.to_lowercase();
    lower.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ")
}

/// Equal for two wordings of one item. Signs inside it count, as `x > 1` is not `x < 1`.
pub fn item_key(item: &str) -> String {
    let bare = item.to_lowercase().replace(['`', '"', '\'', '’', '*'], "");
    crate::base::text::one_line(&bare).trim_end_matches('.').to_owned()
}

pub fn is_same_item(a: &str, b: &str) -> bool {
    item_key(a) == item_key(b)
}

/// Whether `text` is what an example has in a field, such as `<one line>`, or as much of that as a schema let through.
pub fn is_placeholder(text: &str) -> bool {
    let text = text.trim();
    text.starts_with('<') && EXAMPLES.iter().any(|example| example.contains(text))
}

/// Whether `text` only fills a field that had to be there.
pub fn is_filler(text: &str) -> bool {
    let fillers = ["", "n a", "na", "none", "null", "tbd", "todo", "unknown", "no reason", "not applicable"];
    fillers.contains(&words(text).as_str()) || is_placeholder(text)
}
