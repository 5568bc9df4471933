"""The same reply in each protocol: reasoning, text in pieces, and a tool call.

Each counts 100 tokens of input, 60 of them cached, and 30 of output, 20 of them reasoning.
"""

import json

from tests.support.server import Response, stream

PIECES = ["48", "21\u2028校验和 \U0001f600"]
ARGUMENTS = ['{"id"', ": 7}"]


def chat(pieces=PIECES, finish="stop"):
    call = {"index": 0, "id": "c1", "type": "function", "function": {"name": "look_up"}}
    deltas = [
        {"role": "assistant", "content": None},
        {"reasoning_content": "9034?"},
        *({"content": piece} for piece in pieces),
        {"tool_calls": [call]},
        *({"tool_calls": [{"index": 0, "function": {"arguments": part}}]} for part in ARGUMENTS),
    ]
    usage = {
        "prompt_tokens": 100,
        "completion_tokens": 30,
        "prompt_tokens_details": {"cached_tokens": 60},
        "completion_tokens_details": {"reasoning_tokens": 20},
    }
    return [
        {"choices": [], "model": ""},
        *({"choices": [{"delta": each, "finish_reason": None}], "model": "m-1"} for each in deltas),
        {"choices": [{"delta": {}, "finish_reason": finish}]},
        {"choices": [], "usage": usage},
    ]


def responses(pieces=PIECES, status="completed", reason=None):
    def message(text, phase):
        content = [{"type": "output_text", "text": text}]
        return {"type": "message", "role": "assistant", "phase": phase, "content": content}

    output = [
        {"type": "reasoning", "summary": []},
        message("Checking 9034.", "commentary"),
        message("".join(pieces), "final_answer"),
        {"type": "function_call", "name": "look_up", "arguments": "".join(ARGUMENTS)},
    ]
    usage = {
        "input_tokens": 100,
        "output_tokens": 30,
        "input_tokens_details": {"cached_tokens": 60},
        "output_tokens_details": {"reasoning_tokens": 20},
    }
    whole = {"object": "response", "status": status, "model": "m-1", "error": None}
    whole |= {"output": output, "usage": usage, "incomplete_details": reason and {"reason": reason}}
    return [
        {"type": "response.created", "response": {"status": "in_progress"}},
        {"type": "response.reasoning_summary_text.delta", "delta": "9034?"},
        {"type": "response.output_text.delta", "delta": "Checking 9034."},
        *({"type": "response.output_text.delta", "delta": piece} for piece in pieces),
        *({"type": "response.output_item.done", "item": item} for item in output),
        {"type": f"response.{status}", "response": whole},
    ]


def anthropic(pieces=PIECES, reason="end_turn"):
    def block(index, start, deltas):
        return [
            {"type": "content_block_start", "index": index, "content_block": start},
            *({"type": "content_block_delta", "index": index, "delta": each} for each in deltas),
            {"type": "content_block_stop", "index": index},
        ]

    first = {"input_tokens": 40, "cache_read_input_tokens": 60, "output_tokens": 1}
    last = {"input_tokens": None, "output_tokens": 30}
    last |= {"output_tokens_details": {"thinking_tokens": 20}}
    texts = [{"type": "text_delta", "text": piece} for piece in pieces]
    arguments = [{"type": "input_json_delta", "partial_json": part} for part in ARGUMENTS]
    return [
        {"type": "message_start", "message": {"model": "m-1", "content": [], "usage": first}},
        {"type": "ping"},
        *block(0, {"type": "thinking"}, [{"type": "thinking_delta", "thinking": "9034?"}]),
        *block(1, {"type": "text", "text": ""}, texts),
        *block(2, {"type": "tool_use", "id": "c1", "name": "look_up", "input": {}}, arguments),
        {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": last},
        {"type": "message_stop"},
    ]


def gemini(pieces=PIECES, status="completed"):
    def step(index, start, deltas):
        return [
            {"event_type": "step.start", "index": index, "step": start},
            *({"event_type": "step.delta", "index": index, "delta": each} for each in deltas),
            {"event_type": "step.stop", "index": index},
        ]

    usage = {"total_input_tokens": 100, "total_cached_tokens": 60}
    usage |= {"total_output_tokens": 10, "total_thought_tokens": 20}
    thought = {"type": "thought_summary", "content": {"type": "text", "text": "9034?"}}
    texts = [{"type": "text", "text": piece} for piece in pieces]
    arguments = [{"type": "arguments_delta", "arguments": part} for part in ARGUMENTS]
    return [
        {"event_type": "interaction.created", "interaction": {"model": "m-1"}},
        *step(0, {"type": "thought"}, [thought]),
        *step(1, {"type": "model_output", "content": texts[:1]}, texts[1:]),
        *step(2, {"type": "function_call", "name": "look_up", "arguments": {}}, arguments),
        {"event_type": "interaction.completed", "interaction": {"status": status, "usage": usage}},
    ]


def ollama(pieces=PIECES, reason="stop"):
    messages = [
        {"content": "", "thinking": "9034?"},
        *({"content": piece} for piece in pieces),
        {"tool_calls": [{"function": {"name": "look_up", "arguments": {"id": 7}}}]},
    ]
    counts = {"prompt_eval_count": 100, "prompt_eval_cached_count": 60, "eval_count": 30}
    return [
        *({"model": "m-1", "message": message, "done": False} for message in messages),
        {"message": {"content": ""}, "done": True, "done_reason": reason, **counts},
    ]


EVENTS = {
    "openai": chat,
    "openai-responses": responses,
    "anthropic": anthropic,
    "gemini": gemini,
    "ollama": ollama,
}


def response(protocol, events=None, **options):
    events = EVENTS[protocol]() if events is None else events
    if protocol != "ollama":
        return stream(events, **options)
    lines = [f"{json.dumps(each, ensure_ascii=False)}\n".encode() for each in events]
    return Response(headers={"content-type": "application/x-ndjson"}, chunks=lines, **options)
