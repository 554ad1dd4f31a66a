//! How each vendor's API spells the mock's steps.

use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};

use super::mock::{Api, Fault, Request, Step};

/// What the model says, apart from any API.
#[derive(Default)]
struct Said {
    texts: Vec<String>,
    /// Id, name and arguments.
    calls: Vec<(String, String, Value)>,
    at_limit: bool,
    input: u64,
    output: u64,
}

/// A reply as events, and as one object for a client that asked for no stream.
struct Spelled {
    events: Vec<Value>,
    whole: Value,
}

/// Turns any step into [`Step::Raw`] or [`Step::Hang`].
pub fn render(request: &Request, step: Step) -> Step {
    let (step, input, output) = match step {
        Step::Billed(step, input, output) => (*step, input, output),
        step => (step, request.tokens(), 20),
    };
    let cut = matches!(step, Step::Cut(_));
    let mut said = Said { input, output, at_limit: matches!(step, Step::MaxTokens(_)), ..Said::default() };
    match step {
        Step::Text(text) | Step::MaxTokens(text) | Step::Cut(text) => said.texts = vec![text],
        Step::Texts(texts) => said.texts = texts,
        Step::Tools(calls) => {
            said.calls = calls.into_iter().map(|(name, args)| (id("call"), name, args)).collect()
        }
        Step::Error(fault) => return error(request.api, fault),
        other => return other,
    }

    let Spelled { events, whole } = match request.api {
        Api::Chat => chat(&said),
        Api::Responses => responses(&said),
        Api::Anthropic => anthropic(&said, &request.body["model"]),
        Api::Gemini => gemini(&said),
    };
    let (kind, body) = if request.body["stream"] == true || request.path.contains("streamGenerate") {
        ("text/event-stream", stream(request.api, &events, cut))
    } else {
        ("application/json", whole.to_string())
    };
    let length = body.len() + usize::from(cut);
    let headers = vec![("content-type".into(), kind.into()), ("content-length".into(), length.to_string())];
    Step::Raw { status: 200, headers, body }
}

fn id(prefix: &str) -> String {
    static NEXT: AtomicUsize = AtomicUsize::new(1);
    format!("{prefix}_{}", NEXT.fetch_add(1, Ordering::Relaxed))
}

fn stream(api: Api, events: &[Value], cut: bool) -> String {
    let closing = if matches!(api, Api::Chat | Api::Anthropic) { 2 } else { 1 };
    let mut body = String::new();
    for event in &events[..events.len() - if cut { closing } else { 0 }] {
        if let Some(kind) = event["type"].as_str() {
            body += &format!("event: {kind}\n");
        }
        body += &format!("data: {event}\n\n");
    }
    if api == Api::Chat && !cut {
        body += "data: [DONE]\n\n";
    }
    body
}

/// Deltas come in two pieces, so that a client must join them.
fn halves(text: &str) -> [&str; 2] {
    text.split_at(text.floor_char_boundary(text.len() / 2)).into()
}

fn chat(said: &Said) -> Spelled {
    let chunk = |delta: Value| json!({"choices": [{"index": 0, "delta": delta}]});
    let text = said.texts.concat();
    let mut events = Vec::from(halves(&text).map(|half| chunk(json!({"content": half}))));
    let mut calls = Vec::new();
    for (index, (id, name, arguments)) in said.calls.iter().enumerate() {
        let arguments = arguments.to_string();
        let [first, second] = halves(&arguments);
        let call = |text| json!({"index": index, "id": id, "type": "function", "function": {"name": name, "arguments": text}});
        events.push(chunk(json!({"tool_calls": [call(first)]})));
        events.push(chunk(json!({"tool_calls": [{"index": index, "function": {"arguments": second}}]})));
        calls.push(call(&arguments));
    }
    let reason = stop_reason(said, ["length", "tool_calls", "stop"]);
    let usage = json!({"prompt_tokens": said.input, "completion_tokens": said.output});
    events.push(json!({"choices": [{"index": 0, "delta": {}, "finish_reason": reason}]}));
    events.push(json!({"choices": [], "usage": usage}));
    let message = json!({"role": "assistant", "content": text, "tool_calls": calls});
    Spelled {
        events,
        whole: json!({"choices": [{"message": message, "finish_reason": reason}], "usage": usage}),
    }
}

fn stop_reason(said: &Said, [limit, calls, end]: [&'static str; 3]) -> &'static str {
    match (said.at_limit, said.calls.is_empty()) {
        (true, _) => limit,
        (false, false) => calls,
        (false, true) => end,
    }
}

fn responses(said: &Said) -> Spelled {
    let call = |(call_id, name, arguments): &(String, String, Value)| match arguments {
        Value::String(input) => {
            json!({"type": "custom_tool_call", "id": id("ctc"), "call_id": call_id, "name": name, "input": input})
        }
        _ => json!({"type": "function_call", "id": id("fc"), "call_id": call_id, "name": name,
                    "arguments": arguments.to_string()}),
    };
    let mut items: Vec<_> = said.calls.iter().map(call).collect();
    for text in &said.texts {
        items.push(json!({"type": "message", "id": id("msg"), "role": "assistant", "status": "completed",
                          "content": [{"type": "output_text", "text": text, "annotations": []}]}));
    }
    let status = if said.at_limit { "incomplete" } else { "completed" };
    let whole = json!({"id": id("resp"), "status": status, "output": items,
        "incomplete_details": said.at_limit.then(|| json!({"reason": "max_output_tokens"})),
        "usage": {"input_tokens": said.input, "input_tokens_details": {"cached_tokens": 0},
                  "output_tokens": said.output, "output_tokens_details": {"reasoning_tokens": 0},
                  "total_tokens": said.input + said.output}});
    let mut events = vec![json!({"type": "response.created", "response": {"id": whole["id"]}})];
    for (index, item) in items.iter().enumerate() {
        events.push(json!({"type": "response.output_item.done", "output_index": index, "item": item}));
    }
    events.push(json!({"type": format!("response.{status}"), "response": whole}));
    Spelled { events, whole }
}

fn anthropic(said: &Said, model: &Value) -> Spelled {
    let mut whole = json!({"id": id("msg"), "type": "message", "role": "assistant", "model": model, "content": [],
                           "stop_reason": null, "usage": {"input_tokens": said.input, "output_tokens": 1}});
    let mut events = vec![json!({"type": "message_start", "message": whole})];
    let call = |(id, name, input): &(String, String, Value)| json!({"type": "tool_use", "id": id, "name": name, "input": input});
    let mut blocks: Vec<_> = said.calls.iter().map(call).collect();
    blocks.extend(said.texts.iter().map(|text| json!({"type": "text", "text": text})));
    for (index, block) in blocks.iter().enumerate() {
        let mut opening = block.clone();
        let deltas = if block["type"] == "text" {
            opening["text"] = json!("");
            halves(block["text"].as_str().unwrap()).map(|half| json!({"type": "text_delta", "text": half}))
        } else {
            opening["input"] = json!({});
            halves(&block["input"].to_string())
                .map(|half| json!({"type": "input_json_delta", "partial_json": half}))
        };
        events.push(json!({"type": "content_block_start", "index": index, "content_block": opening}));
        events.extend(
            deltas.map(|delta| json!({"type": "content_block_delta", "index": index, "delta": delta})),
        );
        events.push(json!({"type": "content_block_stop", "index": index}));
    }
    let reason = stop_reason(said, ["max_tokens", "tool_use", "end_turn"]);
    events.push(json!({"type": "message_delta", "delta": {"stop_reason": reason}, "usage": {"output_tokens": said.output}}));
    events.push(json!({"type": "message_stop"}));
    whole["content"] = blocks.into();
    whole["stop_reason"] = reason.into();
    whole["usage"]["output_tokens"] = said.output.into();
    Spelled { events, whole }
}

fn gemini(said: &Said) -> Spelled {
    let mut parts: Vec<_> = said
        .calls
        .iter()
        .map(|(_, name, args)| json!({"functionCall": {"name": name, "args": args}}))
        .collect();
    parts.extend(said.texts.iter().map(|text| json!({"text": text})));
    let reply = |parts: Value, reason: Option<&str>| {
        let mut candidate = json!({"index": 0, "content": {"role": "model", "parts": parts}});
        if let Some(reason) = reason {
            candidate["finishReason"] = reason.into();
        }
        json!({"candidates": [candidate], "usageMetadata": {"promptTokenCount": said.input,
               "candidatesTokenCount": said.output, "totalTokenCount": said.input + said.output}})
    };
    let reason = Some(stop_reason(said, ["MAX_TOKENS", "STOP", "STOP"]));
    let events = vec![reply(json!(parts), None), reply(json!([{"text": ""}]), reason)];
    Spelled { events, whole: reply(json!(parts), reason) }
}

fn error(api: Api, fault: Fault) -> Step {
    let (status, body) = match api {
        Api::Chat | Api::Responses => openai_error(fault),
        Api::Anthropic => anthropic_error(fault),
        Api::Gemini => gemini_error(fault),
    };
    let mut headers = vec![("content-type".into(), "application/json".into())];
    if let Fault::RateLimit(seconds) = fault {
        headers.push(("retry-after".into(), seconds.to_string()));
    }
    Step::Raw { status, headers, body: body.to_string() }
}

fn openai_error(fault: Fault) -> (u16, Value) {
    let invalid = "invalid_request_error";
    let (status, kind, code, message) = match fault {
        Fault::Auth => (401, invalid, "invalid_api_key", "Incorrect API key provided."),
        Fault::RateLimit(_) => (429, "tokens", "rate_limit_exceeded", "Rate limit reached."),
        Fault::Quota => (429, "insufficient_quota", "insufficient_quota", "You exceeded your current quota."),
        Fault::Server => (500, "server_error", "server_error", "The server had an error."),
        Fault::Overloaded => (503, "server_error", "server_is_overloaded", "The engine is overloaded."),
        Fault::ModelNotFound => (404, invalid, "model_not_found", "The model does not exist."),
        Fault::ContextTooLong => {
            (400, invalid, "context_length_exceeded", "Your input exceeds the context window of this model.")
        }
    };
    (status, json!({"error": {"message": message, "type": kind, "param": null, "code": code}}))
}

fn anthropic_error(fault: Fault) -> (u16, Value) {
    let invalid = "invalid_request_error";
    let (status, kind, message) = match fault {
        Fault::Auth => (401, "authentication_error", "invalid x-api-key"),
        Fault::RateLimit(_) => (429, "rate_limit_error", "This request would exceed your rate limit."),
        Fault::Quota => (400, invalid, "Your credit balance is too low to access the Anthropic API."),
        Fault::Server => (500, "api_error", "Internal server error"),
        Fault::Overloaded => (529, "overloaded_error", "Overloaded"),
        Fault::ModelNotFound => (404, "not_found_error", "model: unknown"),
        Fault::ContextTooLong => (400, invalid, "prompt is too long: 250000 tokens > 200000 maximum"),
    };
    (status, json!({"type": "error", "error": {"type": kind, "message": message}, "request_id": id("req")}))
}

fn gemini_error(fault: Fault) -> (u16, Value) {
    let (status, name, message) = match fault {
        Fault::Auth => (401, "UNAUTHENTICATED", "API key not valid. Please pass a valid API key."),
        Fault::RateLimit(_) => (429, "RESOURCE_EXHAUSTED", "Resource exhausted."),
        Fault::Quota => (429, "RESOURCE_EXHAUSTED", "You exceeded your current quota."),
        Fault::Server => (500, "INTERNAL", "Internal error"),
        Fault::Overloaded => (503, "UNAVAILABLE", "The model is overloaded."),
        Fault::ModelNotFound => (404, "NOT_FOUND", "The model is not found for API version v1beta."),
        Fault::ContextTooLong => {
            (400, "INVALID_ARGUMENT", "The input token count exceeds the maximum number of tokens allowed.")
        }
    };
    let details = match fault {
        Fault::RateLimit(seconds) => {
            json!([{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": format!("{seconds}s")}])
        }
        Fault::Quota => json!([{"@type": "type.googleapis.com/google.rpc.QuotaFailure",
                                "violations": [{"quotaId": "GenerateRequestsPerDayPerProjectPerModel"}]}]),
        _ => json!([]),
    };
    (status, json!({"error": {"code": status, "message": message, "status": name, "details": details}}))
}
