"""Requests a reply from a mock server with LangChain's chat models.

Reads a JSON list of `{"api", "url", "model"}` from standard input. For each entry, prints the reply as LangChain saves
it, first in the provider's own block format and then with standard blocks.
"""

import json
import sys
from typing import Any

from langchain_anthropic import ChatAnthropic
from langchain_core.language_models import BaseChatModel
from langchain_core.load import dumpd
from langchain_google_genai import ChatGoogleGenerativeAI
from langchain_openai import ChatOpenAI


def create_model(entry: dict[str, str], output_version: str | None) -> BaseChatModel:
    options: dict[str, Any] = {
        "model": entry["model"],
        "base_url": entry["url"],
        "api_key": "key",
        "max_retries": 0,
        "streaming": True,
        "output_version": output_version,
    }
    if entry["api"] == "Responses":
        return ChatOpenAI(use_responses_api=True, store=False, include=["reasoning.encrypted_content"], **options)
    if entry["api"] == "ChatCompletions":
        return ChatOpenAI(stream_usage=True, **options)
    if entry["api"] == "Messages":
        return ChatAnthropic(thinking={"type": "adaptive"}, **options)
    return ChatGoogleGenerativeAI(**options)


def main() -> None:
    entries = json.load(sys.stdin)
    replies = [[create_model(entry, version).invoke("go") for version in (None, "v1")] for entry in entries]
    json.dump(dumpd(replies), sys.stdout)


if __name__ == "__main__":
    main()
