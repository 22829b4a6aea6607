"""Reads {"requests": [...], "replies": [...], "rereads": [...]} on standard input, and prints what they cost in Tekken tokens."""
import json
import sys
from collections import Counter
from functools import cache
from os.path import commonprefix
from pathlib import Path

import mistral_common
from mistral_common.tokens.tokenizers.tekken import Tekkenizer

TEKKEN = Tekkenizer.from_file(Path(mistral_common.__file__).parent / "data" / "tekken_240911.json")
CONTROL = [-1]
# As many steps as src/loop/context/expiry.ts keeps whole.
RECENT_STEPS = 8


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
fresh = cached = 0
known = 1
previous = []
# The tokens of the messages that each request adds, and the parts of the bill.
added = []
parts = Counter()
for request in session["requests"]:
    preamble, prompt = prompt_of(request)
    shared = len(commonprefix([previous, prompt]))
    cached += shared
    fresh += len(prompt) - shared
    added.append(sum(len(tokens_of(message)) for message in request["messages"][known:]))
    known = len(request["messages"])
    if previous:
        resent = len(prompt) - added[-1]
        start = preamble + added[0]
        recent = sum(added[1:][-RECENT_STEPS:-1])
        parts["prompt"] += start / 10
        parts["new"] += added[-1]
        parts["recent"] += recent / 10
        parts["older"] += (resent - start - recent) / 10
        parts["breaks"] += (resent - shared) * 0.9
    else:
        parts["prompt"] += len(prompt)
    previous = prompt
output = sum(len(tokens_of(reply)) for reply in session["replies"])
parts["replies"] = 5 * output
preamble, _ = prompt_of(session["requests"][0])
bill = fresh + cached / 10 + 5 * output
# What the same actions would cost with no preamble, if nothing were ever sent twice.
floor = sum(count for step, count in enumerate(added) if step - 1 not in session["rereads"]) + 5 * output
counts = {"floor": floor, "preamble": preamble, "fresh": fresh, "cached": cached, "output": output, "bill": round(bill)}
print(json.dumps({**counts, "parts": parts}))
