"""Reads exported messages with LangChain, and checks them against OpenAI's types.

Reads `{"langchain": [...], "openai": [...]}` from standard input. Prints what LangChain understood, and the messages in
each of its serializations.
"""

import json
import sys

from langchain_core.load import dumpd
from langchain_core.messages import AIMessage, ToolMessage, convert_to_messages, messages_to_dict
from openai.types.chat import ChatCompletionMessageParam
from validate_requests import find_errors


def main() -> None:
    exported = json.load(sys.stdin)
    messages = convert_to_messages(exported["langchain"])
    output = {
        "openai_errors": find_errors(exported["openai"], list[ChatCompletionMessageParam], "messages"),
        "call_counts": [len(message.tool_calls) for message in messages if isinstance(message, AIMessage)],
        "statuses": [message.status for message in messages if isinstance(message, ToolMessage)],
        "model_dump": [message.model_dump() for message in messages],
        "messages_to_dict": messages_to_dict(messages),
        "dumpd": dumpd(messages),
    }
    json.dump(output, sys.stdout)


if __name__ == "__main__":
    main()
