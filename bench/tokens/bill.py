"""Reads {"requests": [...], "replies": [...], "rereads": [...]} on standard input, and prints what they cost in Tekken tokens."""
import json
import sys
from functools import cache
from os.path import commonprefix
from pathlib import Path

import mistral_common
from mistral_common.tokens.tokenizers.tekken import Tekkenizer

TEKKEN = Tekkenizer.from_file(Path(mistral_common.__file__).parent / "data" / "tekken_240911.json")
CONTROL = [-1]


@cache
def encode(text):
    return TEKKEN.encode(text, bos=False, eos=False)


def tokens_of(message):
    """Each message has a control token at both ends, and each call one before its name and one before its arguments."""
    content = message.get("content") or ""
    text = content if isinstance(content, str) else "".join(part.get("text", "") for part in content)
    tokens = CONTROL + encode(text)
    for call in message.get("tool_calls") or []:
        arguments = call["function"]["arguments"]
        arguments = json.loads(arguments) if isinstance(arguments, str) else arguments
        tokens += CONTROL + encode(call["function"]["name"]) + CONTROL + encode(json.dumps(arguments, ensure_ascii=False))
    return tokens + CONTROL


def prompt_of(request):
    system, *rest = request["messages"]
    tools = [{"type": "function", "function": {key: tool["function"][key] for key in ("name", "description", "parameters")}} for tool in request["tools"]]
    preamble = tokens_of(system) + CONTROL + encode(json.dumps(tools, ensure_ascii=False)) + CONTROL
    return len(preamble), preamble + [token for message in rest for token in tokens_of(message)]


session = json.load(sys.stdin)
fresh = cached = sent_once = known = 0
previous = []
for step, request in enumerate(session["requests"]):
    if step - 1 not in session["rereads"]:
        sent_once += sum(len(tokens_of(message)) for message in request["messages"][max(known, 1):])
    known = len(request["messages"])
    _, prompt = prompt_of(request)
    shared = len(commonprefix([previous, prompt]))
    cached += shared
    fresh += len(prompt) - shared
    previous = prompt
output = sum(len(tokens_of(reply)) for reply in session["replies"])
preamble, _ = prompt_of(session["requests"][0])
bill = fresh + cached / 10 + 5 * output
# What the same actions would cost with no preamble, if nothing were ever sent twice.
floor = sent_once + 5 * output
print(json.dumps({"floor": floor, "preamble": preamble, "fresh": fresh, "cached": cached, "output": output, "bill": round(bill)}))
