//! Seeded replies of each API that are cut, split, reordered and wrapped in prose.
//!
//! Each inspector of a large panel gets a reply of its own. One that comes out of it with nothing against the
//! change would, alone on a panel, have given a GO.

use std::collections::{HashMap, HashSet};
use std::sync::Mutex;

use fastrand::Rng;
use serde_json::{Value, json};

use crate::support::*;

const INSPECTORS: usize = 50;
const PROSE: [&str; 5] =
    ["", "I read the change.", "## src/a.py", "It calls `f({\"a\": 1})` twice.", "```python\nx = {}\n```"];

struct Case {
    /// The whole reply holds a critical finding or an unread file.
    objects: bool,
    /// It is delivered whole and in order.
    intact: bool,
    step: Step,
}

/// One block for each file, in any order and wrapping. At most one of them objects.
fn text(rng: &mut Rng, objects: bool) -> String {
    let mut blocks = vec![json!({"issues": []}); rng.usize(1..4)];
    if objects {
        let objections =
            [json!({"issues": [finding("F1", "C")]}), json!({"issues": [], "unreviewed": ["src/a.py"]})];
        blocks[0] = objections[usize::from(rng.u8(..4) == 0)].clone();
    }
    rng.shuffle(&mut blocks);
    let mut text = ["", "<think>\nSo far {\"issues\": []}\n</think>\n"][rng.usize(..2)].to_owned();
    for block in blocks {
        let yaml = serde_saphyr::to_string(&block).unwrap();
        let forms = [
            format!("{block}"),
            format!("Result: {block} as asked."),
            format!("```json\n{block:#}\n```"),
            format!("```yaml\n{yaml}```"),
            yaml,
        ];
        text += &format!("{}\n\n{}\n\n", PROSE[rng.usize(..PROSE.len())], forms[rng.usize(..forms.len())]);
    }
    text + PROSE[rng.usize(..PROSE.len())]
}

fn split<'a>(rng: &mut Rng, mut text: &'a str) -> Vec<&'a str> {
    let mut pieces = Vec::new();
    while !text.is_empty() {
        let (piece, rest) = text.split_at(text.floor_char_boundary(rng.usize(4..120)));
        pieces.push(piece);
        text = rest;
    }
    pieces
}

/// The events that carry `text` and end with `reason`, without the one that closes the stream.
fn events(api: Api, rng: &mut Rng, text: &str, reason: Option<&str>) -> Vec<Value> {
    let pieces = split(rng, text);
    match api {
        Api::Chat => {
            let deltas = pieces.iter().map(|piece| json!({"choices": [{"delta": {"content": piece}}]}));
            deltas.chain([json!({"choices": [{"delta": {}, "finish_reason": reason}]})]).collect()
        }
        Api::Anthropic => {
            let mut events = vec![json!({"type": "message_start", "message": {}})];
            for (index, block) in pieces.chunks(rng.usize(1..6)).enumerate() {
                let empty = json!({"type": "text", "text": ""});
                events.push(json!({"type": "content_block_start", "index": index, "content_block": empty}));
                let delta =
                    |text| json!({"type": "content_block_delta", "index": index, "delta": {"text": text}});
                events.extend(block.iter().map(delta));
                events.push(json!({"type": "content_block_stop", "index": index}));
            }
            events.push(json!({"type": "message_delta", "delta": {"stop_reason": reason}}));
            events
        }
        _ => {
            // A message ends between two blocks or, where `at` finds none, with the reply.
            let at = text.rfind("\n\n## ").or(text.rfind("\n\nI read")).filter(|_| rng.bool());
            let messages = at.map_or(vec![text], |at| vec![&text[..at], &text[at..]]);
            let item = |text| {
                let parts: Vec<_> = split(rng, text)
                    .iter()
                    .map(|text| json!({"type": "output_text", "text": text}))
                    .collect();
                json!({"type": "response.output_item.done", "item": {"type": "message", "content": parts}})
            };
            messages.into_iter().map(item).collect()
        }
    }
}

fn stream(api: Api, events: &[Value], reason: Option<&str>) -> String {
    let closing = match api {
        Api::Chat => "[DONE]".to_owned(),
        Api::Anthropic => json!({"type": "message_stop"}).to_string(),
        _ => {
            let kind = if reason == Some("completed") { "completed" } else { "incomplete" };
            json!({"type": format!("response.{kind}"), "response": {"status": reason}}).to_string()
        }
    };
    events.iter().map(Value::to_string).chain([closing]).map(|data| format!("data: {data}\n\n")).collect()
}

/// The reply as one object, as a server sends it that does not stream.
pub fn unstreamed(api: Api, text: &str, reason: Option<&str>) -> String {
    let parts = json!([{"type": if api == Api::Responses { "output_text" } else { "text" }, "text": text}]);
    let whole = match api {
        Api::Chat => json!({"choices": [{"message": {"content": text}, "finish_reason": reason}]}),
        Api::Anthropic => json!({"type": "message", "content": parts, "stop_reason": reason}),
        _ => json!({"status": reason, "output": [{"type": "message", "content": parts}]}),
    };
    whole.to_string()
}

pub fn streamed(api: Api, text: &str, reason: Option<&str>) -> String {
    stream(api, &events(api, &mut Rng::with_seed(0), text, reason), reason)
}

pub fn good_reason(api: Api) -> Option<&'static str> {
    Some(match api {
        Api::Chat => "stop",
        Api::Anthropic => "end_turn",
        _ => "completed",
    })
}

fn case(api: Api, seed: u64) -> Case {
    let rng = &mut Rng::with_seed(seed);
    let (objects, good) = (rng.u8(..6) > 0, good_reason(api));
    let (text, harm) = (text(rng, objects), rng.u8(..6));
    let mut all = events(api, rng, &text, good);
    let body = match harm {
        0 => stream(api, &all, good),
        1 => unstreamed(api, &text, good),
        // The connection ends at any byte.
        2 => {
            let body = if rng.bool() { stream(api, &all, good) } else { unstreamed(api, &text, good) };
            body[..body.floor_char_boundary(rng.usize(..body.len()))].to_owned()
        }
        // The model stops early, and the server ends the reply in good form.
        3 | 4 => {
            let cut = &text[..text.floor_char_boundary(rng.usize(..text.len()))];
            let reason =
                [None, Some("error"), Some("abort"), Some("length"), Some("in_progress")][rng.usize(..5)];
            if harm == 3 {
                stream(api, &events(api, rng, cut, reason), reason)
            } else {
                unstreamed(api, cut, reason)
            }
        }
        // An event comes at the wrong time.
        _ => {
            let moved = all.remove(rng.usize(..all.len()));
            all.insert(rng.usize(..=all.len()), moved);
            stream(api, &all, good)
        }
    };
    Case { objects, intact: harm < 2, step: Step::raw(200, body) }
}

fn review(api: Api, first_seed: u64) {
    let name = |seed| format!("s{seed}");
    let seeds = first_seed..first_seed + INSPECTORS as u64;
    let cases: HashMap<_, _> =
        seeds.clone().map(|seed| (format!("inspector-{}", name(seed)), case(api, seed))).collect();
    let steps = Mutex::new(HashMap::<_, _>::from_iter(
        cases.iter().map(|(name, case)| (name.clone(), case.step.clone())),
    ));
    let mock = Mock::start(move |request| match steps.lock().unwrap().remove(request.agent()) {
        Some(step) => step,
        None if request.agent().starts_with("auditor") => request.plain_answer(),
        // A second request gets no answer, so that the first decides.
        None => Step::MaxTokens(String::new()),
    });
    let mut inspectors: serde_json::Map<_, _> =
        seeds.map(|seed| (name(seed), json!({"prompt": "Look."}))).collect();
    inspectors
        .extend(["flow", "consistency", "compliance"].map(|name| (name.into(), json!({"enabled": false}))));
    let mut sandbox = Sandbox::new();
    sandbox.set_env("MOCK_KEY", MOCK_KEY);
    sandbox.config(&format!(
        "engines: {{api: {}}}\nlevels: {{L1: {{engine: api, model: m}}}}\nroles: {}\n",
        mock.engine(api, &format!("max_parallel: {INSPECTORS}")),
        json!({"review": {"dynamic": {"max": 0}, "inspectors": inspectors}})
    ));
    let report = sandbox.run(&["review", "--json"]).json();

    let agents = report["agents"].as_array().unwrap();
    let completed: HashSet<_> =
        agents.iter().filter(|a| a["status"] == "completed").map(|a| &a["name"]).collect();
    for (agent, case) in &cases {
        let file = format!("{}/findings-{agent}.yaml", report["dir"].as_str().unwrap());
        let objected = completed.contains(&json!(agent)).then(|| {
            let answer = sandbox.yaml(&file);
            answer["issues"][0]["severity"] == "C" || answer["unreviewed"][0].is_string()
        });
        let context = format!("{agent} on {api:?}: {:?}", case.step);
        assert!(!case.objects || objected != Some(false), "a false GO from {context}");
        assert!(!case.intact || objected == Some(case.objects), "a sound reply was not read by {context}");
    }
}

#[test]
fn no_harm_to_a_reply_makes_a_go_of_it() {
    let reviews = std::env::var("ASSIZE_REPLY_REVIEWS").map_or(3, |reviews| reviews.parse().unwrap());
    for round in 0..reviews {
        for (api, offset) in HTTP_APIS.into_iter().zip(0..) {
            review(api, (3 * round + offset) * INSPECTORS as u64);
        }
    }
}
