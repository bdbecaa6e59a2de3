"""Which requests the hook takes for calls to a model API that the gateway can't route. None is sent."""

import pytest

from aw_bridge_servers.hook.python import unrouted
from aw_bridge_servers.hook.python.link import Link, of_task

MODEL = b'{"model": "m"}'
VERTEX = "https://aiplatform.googleapis.com/v1/projects/p/locations/l"


def api_of(url, body=b""):
    asked = []
    settings = {"origin": "http://run", "gateway": "http://run/p/t", "episode_path": "/e/", "port": 0, "token": "t"}
    token = of_task.set(Link(settings | {"relay": []}, lambda question: asked.append(question) or {}))
    try:
        unrouted.check("GET" if url.startswith("ws") else "POST", url, body)
    finally:
        of_task.reset(token)
    return next((question["api"] for question in asked if "api" in question), None)


@pytest.mark.parametrize(
    ("url", "body", "named"),
    [
        ("https://h/model/arn%3Aaws%3Aprofile%2Fa/converse-stream", b"", "Bedrock"),
        ("https://h/agents/A/agentAliases/B/sessions/C/text", b"", "Bedrock's agents"),
        ("/google.ai.generativelanguage.v1beta.GenerativeService/StreamGenerateContent", b"", "gRPC"),
        ("https://generativelanguage.googleapis.com/v1beta/interactions", b"", "Interactions"),
        (f"{VERTEX}/cachedContents", b"", "cache"),
        (f"{VERTEX}/publishers/anthropic/models/claude:streamRawPredict", b"", "Vertex"),
        ("wss://h/openai/realtime?api-version=1&deployment=d", b"", "Realtime"),
        ("wss://h/v1/responses", b"", "WebSocket"),
        ("https://h/inference/completions", MODEL, "legacy"),
        ("https://api.cohere.com/v1/chat", b"", "Cohere"),
        ("http://localhost:11434/api/chat", b"", "Ollama"),
    ],
)
def test_a_model_api_is_named(url, body, named):
    assert named in api_of(url, body)


@pytest.mark.parametrize(
    ("url", "body"),
    [
        ("https://h/v1/chat/completions", MODEL),
        (f"{VERTEX}/publishers/google/models/m:generateContent", MODEL),
        ("https://h/model/amazon.titan-embed-text-v2%3A0/invoke", b""),
        ("/google.ai.generativelanguage.v1beta.GenerativeService/EmbedContent", b""),
        ("http://localhost:11434/api/embed", MODEL),
        ("https://h/api/chat", b'{"text": "Hi"}'),
        ("https://h/courses/7/completions", b"{}"),
        ("https://h/threads/7/runs", MODEL),
        ("wss://h/v1/realtime?project=p", b""),
    ],
)
def test_routed_apis_embeddings_and_other_services_are_left_alone(url, body):
    assert api_of(url, body) is None
