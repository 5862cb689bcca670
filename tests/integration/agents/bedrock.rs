//! Bedrock, against a loopback server that holds both sides to the SDK's API model.

use serde_json::{Value, json};

use super::fixtures::*;
use super::providers::{FIELDS, converse};
use crate::support::{Scratch, string, tools};

const MODEL: &str = "anthropic.claude-3-5-sonnet-20241022-v2:0";

fn bedrock(replies: Value) -> (Scratch, Script) {
    let mut scratch = project(&format!(
        "model = {{ provider = 'aws-bedrock', model = '{MODEL}', region = 'eu-west-2', options.maxTokens = 50 }}\n{FIELDS}"
    ));
    scratch.write("../replies.json", replies.to_string());
    let python = tools().join("main/bin/python");
    let server = Script::serve(
        &scratch,
        python,
        "bedrock_server.py",
        &["../replies.json", "../requests.jsonl"],
    );
    for (name, value) in [
        ("AWS_ENDPOINT_URL", server.url.as_str()),
        ("AWS_ACCESS_KEY_ID", "dummy-id"),
        ("AWS_SECRET_ACCESS_KEY", "dummy-secret"),
        ("AWS_REGION", "us-east-1"),
        ("AWS_EC2_METADATA_DISABLED", "true"),
    ] {
        scratch.set_env(name, value);
    }
    (scratch, server)
}

fn reply(content: Value, stop: &str) -> Value {
    json!({
        "output": { "message": { "role": "assistant", "content": content } },
        "stopReason": stop,
        "usage": { "inputTokens": 7, "outputTokens": 3, "totalTokens": 10 },
        "metrics": { "latencyMs": 1 },
    })
}

#[test]
#[ignore = "needs botocore"]
fn bedrock_carries_history_tools_structure_and_usage_through_throttling() {
    let call =
        json!({ "toolUse": { "toolUseId": "use_1", "name": "git_log", "input": { "n": 1 } } });
    let (scratch, _server) = bedrock(json!([
        { "error": "ThrottlingException" },
        reply(json!([call]), "tool_use"),
        reply(json!([{ "text": "{\"a\"" }, { "text": ":1}" }]), "end_turn"),
    ]));
    converse(&scratch);
    let last: Value =
        serde_json::from_str(scratch.read("../requests.jsonl").lines().nth(3).unwrap()).unwrap();
    let schema = json!({ "required": ["n"], "type": "object", "properties": {} });
    assert_eq!(
        last,
        json!({ "region": "eu-west-2", "body": {
        "modelId": MODEL,
        "system": [{ "text": "Be brief." }],
        "messages": [
            { "role": "user", "content": [{ "text": "First" }] },
            { "role": "assistant", "content": [call] },
            { "role": "user", "content": [{ "toolResult": { "toolUseId": "use_1", "content": [{ "text": "{\"n\":1}" }] } }] },
            { "role": "assistant", "content": [{ "text": "{\"a\":1}" }] },
            { "role": "user", "content": [{ "text": "Second" }] },
        ],
        "toolConfig": { "tools": [{ "toolSpec": { "name": "git_log", "description": "Logs", "inputSchema": { "json": schema } } }] },
        "outputConfig": { "textFormat": { "type": "json_schema", "structure": { "jsonSchema": { "name": "response", "schema": "{\"type\":\"object\"}" } } } },
        "inferenceConfig": { "maxTokens": 50 },
    } })
    );
}

#[test]
#[ignore = "needs botocore"]
fn bedrock_refuses_a_wrong_key_and_anvil_says_so() {
    let (mut scratch, _server) = bedrock(json!([reply(json!([{ "text": "{}" }]), "end_turn")]));
    scratch.set_env("AWS_SECRET_ACCESS_KEY", "another-secret");
    let error = scratch.fails(&["agents", "invoke", "ops", "--input", "Hi"], "TURN_FAILED");
    assert!(string(&error["message"]).contains("AccessDeniedException"), "{error}");
}
