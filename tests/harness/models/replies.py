"""Replies in the three wire formats."""

from .server import plain, sse

DONE = "data: [DONE]\n\n"


def refusal(message, status=400, **fields):
    return plain({"error": {"message": message, **fields}}, status, {"retry-after-ms": "1"})


# Chat completions


def delta(finish=None, **fields):
    return {"choices": [{"index": 0, "delta": fields, "finish_reason": finish}]}


def fragment(name=None, arguments=None, **fields):
    return delta(tool_calls=[{**fields, "function": {"name": name, "arguments": arguments}}])


def says(text="ok"):
    return sse([delta(content=text), delta("stop"), DONE])


# Responses


def said(text, **fields):
    part = {"type": "output_text", "text": text, "annotations": []}
    item = {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed"}
    return item | {"content": [part]} | fields


def thought(*summaries, **fields):
    summary = [{"type": "summary_text", "text": text} for text in summaries]
    return {"type": "reasoning", "id": "rs_1", "summary": summary} | fields


def called(name, arguments, call_id="call_1", **fields):
    item = {"type": "function_call", "id": f"fc_{call_id}", "status": "completed"}
    return item | {"call_id": call_id, "name": name, "arguments": arguments} | fields


def item_events(index, item):
    place = {"output_index": index, "item_id": item["id"]}
    empty = {"content": [], "summary": [], "arguments": "", "encrypted_content": "partial"}
    opening = {key: empty.get(key, value) for key, value in item.items()}
    yield {"type": "response.output_item.added", "output_index": index, "item": opening}
    for n, part in enumerate(item.get("summary", ())):
        at = place | {"summary_index": n}
        yield {"type": "response.reasoning_summary_part.added", "part": part | {"text": ""}, **at}
        yield {"type": "response.reasoning_summary_text.delta", "delta": part["text"], **at}
    for n, part in enumerate(item.get("content", ())):
        at = place | {"content_index": n, "logprobs": []}
        for letter in part.get("text") or part["refusal"]:
            yield {"type": f"response.{part['type']}.delta", "delta": letter, **at}
    for letter in item.get("arguments", ""):
        yield {"type": "response.function_call_arguments.delta", "delta": letter, **place}
    yield {"type": "response.output_item.done", "output_index": index, "item": item}


def whole_response(*items, status="completed", **fields):
    usage = {
        "input_tokens": 9,
        "input_tokens_details": {"cached_tokens": 4, "cache_write_tokens": 0},
        "output_tokens": 7,
        "output_tokens_details": {"reasoning_tokens": 5},
        "total_tokens": 16,
    }
    fixed = {"id": "resp_1", "object": "response", "created_at": 1, "model": "m-1", "usage": usage}
    settings = {"parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
    return fixed | settings | {"status": status, "output": list(items)} | fields


def response_events(*items, status="completed", **fields):
    events = [
        {"type": "response.created", "response": whole_response(status="in_progress")},
        *(event for index, item in enumerate(items) for event in item_events(index, item)),
        {"type": f"response.{status}", "response": whole_response(*items, status=status, **fields)},
    ]
    return [event | {"sequence_number": n} for n, event in enumerate(events)]


def response(*items, **fields):
    return sse(response_events(*items, **fields))


# Messages


def claude(*blocks, reason="end_turn"):
    return plain({"type": "message", "content": list(blocks), "stop_reason": reason})


def ok(path):
    """The answer "ok", in the format of the API at this path."""
    if "/responses" in path:
        return response(said("ok"))
    return claude({"type": "text", "text": "ok"}) if "/messages" in path else says()
