//! Replies as models wrap, split and break them.

use serde_json::{Value, json};

use super::*;
use crate::findings::document::{END_OF_PROMPT, START_OF_PROMPT};

const INSPECTOR: Form = Form { key: "issues", first_hand: true };
const FOUND: &str = r#"{"severity": "C", "summary": "s"}"#;

fn issues(message: &str) -> Result<Value, String> {
    whole(message, INSPECTOR).map(|document| document["issues"].clone())
}

#[test]
fn an_answer_is_found_however_it_is_wrapped() {
    for message in [
        "{\"issues\": [1]}",
        "{\"Issues\": [1]}",
        "\u{feff}issues:\r\n  - 1\r\n",
        "---\nscope: x\nissues:\n- 1\n...\n",
        "Done.\n\nissues: [1]\n\nThat is all.",
        "Here it is: {\"issues\": [1]} and good luck",
        "Here: {\n \"issues\": [1]\n}\n",
        "{issues: [1]}",
        "Draft:\n```json\n{\"issues\": []}\n```\nFinal:\n```YAML\nissues: [1]\n```\n```python\nx = {\"issues\": 2}\n```",
        "1. Result\n   ```\n   issues: [1]\n   ```\n",
        "```json\n{\"issues\": [1]}",
        "{\"issues\": []}\n{\"issues\": [1]}\nI saw {\"a\": 1} there.",
        "The workflow has\n```yaml\nissues: write\n```\nand\n```json\n{\"a\": ...}\n```\nissues: [1]",
        "The shape is {\"issues\": [{\"severity\": \"<C, H, M or L>\"}]}, so:\n{\"issues\": [1]}",
        " <think>Maybe {\"issues\": [{\"severity\": \"C\"? No.</think>{\"issues\": [1]}",
        "Maybe {\"issues\": []}\n</think>\n\n{\"issues\": [1]}",
        "Unreviewed: N/A\n```yaml\nlabels: {severity: critical}\n```\n{\"issues\": [1]}",
        "It strips <think> tags. I cannot see any other fault.\n{\"issues\": [1]}",
    ] {
        assert_eq!(issues(message), Ok(json!([1])), "{message}");
    }
}

#[test]
fn fences_inside_strings_do_not_end_the_answer() {
    let message = "So:\n```yaml\nissues:\n  - |\n    ```json\n    {}\n    ```\n  - two\n```\n";
    assert_eq!(issues(message), Ok(json!(["```json\n{}\n```\n", "two"])));
    assert_eq!(issues("So:\n```json\n{\"issues\": [\"```\\n```\"]}\n```"), Ok(json!(["```\n```"])));
}

#[test]
fn a_finding_in_any_block_is_kept_once() {
    let found: Value = serde_json::from_str(FOUND).unwrap();
    for other in [
        format!("{{\"issues\": [{FOUND}]}}"),
        format!("```json\n{{\"issues\": [{FOUND}]}}\n{{\"issues\": [{FOUND}]}}\n```"),
        format!("```json\n[{{\"file\": \"a.py\", \"issues\": [{FOUND}]}}]\n```"),
        format!("```json\n{{\"a.py\": {{\"issues\": [{FOUND}]}}}}\n```"),
        format!("In a.py: {FOUND}"),
        format!("{{\"issues\": [], \"blockers\": [{FOUND}]}}"),
        format!("issues:\n- {FOUND}"),
        format!("{{\"issues\": [{FOUND}]}}\n{END_OF_PROMPT}"),
    ] {
        for reply in
            [format!("{other}\nissues: []"), format!("issues: []\n{other}"), join([&*other, "issues: []"])]
        {
            assert_eq!(issues(&reply), Ok(json!([found])), "{reply}");
        }
    }
    let reply = "{\"issues\": [], \"Unreviewed\": \"a.py\"}\nissues: []\nNotes: x\nunreviewed: [b.py]";
    assert_eq!(whole(reply, INSPECTOR).unwrap()["unreviewed"], json!(["a.py", "b.py"]));
}

#[test]
fn the_gravest_verdict_stands_with_every_row() {
    let block = |verdict, item| json!({"verdict": verdict, "checklist": [item]}).to_string();
    let reply = format!("{}\n{}", block("Reject", "a"), block("approve", "b"));
    let answer = whole(&reply, Form { key: "verdict", first_hand: true });
    assert_eq!(answer, Ok(json!({"verdict": "Reject", "checklist": ["a", "b"]})));
}

#[test]
fn no_earlier_document_stands_in_for_a_broken_one() {
    for tail in [
        "```json\n{\"issues\": [{\"id\": \n```",
        "```yaml\nissues:\n  - id: F1\n",
        "{\"issues\": [{\"detail\": \"a \"b\" {\"issues\": []}",
        "{\"issues\": [1], \"issues\": []}",
        "{\"issues\": [{\"severity\": \"C\", \"severity\": \"L\"}]}",
        "issues:\n  - summary: if x: y: z\n",
        "```json\n{\"findings\": [1]}\n```",
        "issues:\n  - id: F1\n    detail: one\nTwo\n  - id: F2\n",
        "<think>And the other file?",
        "I could not read the diff.",
    ] {
        assert!(issues(&format!("```json\n{{\"issues\": []}}\n```\n{tail}")).is_err(), "{tail}");
    }
}

#[test]
fn no_later_document_stands_in_for_a_finding_that_cannot_be_read() {
    for head in [
        "```json\n{\"issues\": [{\"severity\": \"H\", \"summary\": \"a \"b\" c\"}]}\n```",
        "```javascript\n{\"issues\": [{\"severity\": \"H\", \"summary\": \"s\"}]}\n```",
        "```json\n{\"issues\": [], \"unreviewed\": [\"a.py\"\n```",
        "{\"severity\": \"C\", \"location\": \"a.py:3\", \"what\": \"s\"}",
        "**Unreviewed:** `src/a.py`",
        "**Severity:** Critical\n**Location:** a.py:3",
    ] {
        assert!(issues(&format!("{head}\n```json\n{{\"issues\": []}}\n```\n")).is_err(), "{head}");
    }
}

#[test]
fn prose_reasoning_and_an_echo_are_no_answers() {
    for reply in [
        "I cannot read the diff. No issues found.",
        "<think>\n{\"issues\": []}",
        "<think>\n{\"issues\": []}\n</think>\nDone.",
        "Let me see.\n<thinking>\n{\"issues\": []}\n</thinking>",
        "{\"issues\": []}\n</think>",
        "{\"result\": {\"issues\": []}}",
        "{\"issues\": [{\"severity\": \"<C|H|M|L>\", \"summary\": \"s\"}]}",
    ] {
        assert!(issues(reply).is_err(), "{reply}");
    }
    let prompt = format!("{START_OF_PROMPT}\nissues: [{FOUND}]\n{END_OF_PROMPT}\n");
    assert!(issues(&prompt).is_err());
    assert!(issues(&format!("{START_OF_PROMPT}\nissues: []\n")).is_err());
    assert_eq!(issues(&format!("{prompt}issues: [1]")), Ok(json!([1])));
}

/// A reader that went back over the text for each piece would not end.
#[test]
fn a_megabyte_of_small_pieces_is_read() {
    for piece in ["{\"a\":1}", "~~~{\"a\":1}", "{\"issues\":[]} ", "</think>\n", "notes: x\n", "{\"a\":\n"] {
        let reply = format!("{}`{}", piece.repeat((1 << 20) / piece.len()), " ".repeat(1 << 18));
        assert_eq!(issues(&reply).is_ok(), piece.contains("issues"), "{piece}");
    }
    let blocks: String = (0..50_000).map(|n| format!("{{\"issues\":[{n}]}}")).collect();
    assert_eq!(issues(&blocks).unwrap().as_array().unwrap().len(), 50_000);
    let verdicts: String = (0..20_000).map(|n| format!("{{\"issues\":[],\"verdict\":[{n}]}}")).collect();
    let long_name = json!({"issues": [], "n".repeat(1 << 19): Vec::from_iter(0..100_000)}).to_string();
    assert_eq!([issues(&verdicts), issues(&long_name)], [Ok(json!([])), Ok(json!([]))]);
}

#[test]
fn each_word_for_the_gravest_severity_is_seen_in_a_text_that_does_not_parse() {
    for word in ["C", "crit", "Critical", "fatal", "blocker", "blocking", "cosmetic", "medium"] {
        let is_critical = crate::findings::Severity::meant(word) == Some(crate::findings::Severity::C);
        assert_eq!(names_critical(&format!("{{\"severity\": \"{word}\", \"summ")), is_critical, "{word}");
    }
}
