"""Runs a tool call and a structured answer against a mock server, with each provider's official SDK.

Reads a JSON list of `{"api", "url", "model"}` from standard input. Prints a summary of each conversation.
"""

import json
import sys
from dataclasses import asdict, dataclass
from typing import Any

import anthropic
import openai
import pydantic
from google import genai
from google.genai import types as gemini

PARAMETERS: dict[str, Any] = {"type": "object", "properties": {"x": {"type": "integer"}}}


class Review(pydantic.BaseModel):
    """An output type with bounds, which each SDK converts to its provider's dialect."""

    stars: int = pydantic.Field(ge=1, le=5)


@dataclass
class Summary:
    """The first reply as the SDK assembled it, and the value in the structured answer."""

    text: str
    reasoning: str
    calls: list[tuple[str | None, str | None, Any]]
    usage: list[int | None]
    """The input, cached, output and reasoning token counts."""
    stars: int


def run_responses(url: str, model: str) -> Summary:
    client = openai.OpenAI(base_url=f"{url}/v1", api_key="key", max_retries=0, _strict_response_validation=True)
    history: list[Any] = [{"role": "user", "content": "go"}]
    options: dict[str, Any] = {
        "model": model,
        "store": False,
        "include": ["reasoning.encrypted_content"],
        "tools": [{"type": "function", "name": "add", "parameters": PARAMETERS, "strict": False}],
    }
    with client.responses.stream(input=history, **options) as stream:
        reply = stream.get_final_response()
    calls = [item for item in reply.output if item.type == "function_call"]
    history += reply.output
    history += [{"type": "function_call_output", "call_id": call.call_id, "output": "3"} for call in calls]
    with client.responses.stream(input=history, text_format=Review, **options) as answer_stream:
        answer = answer_stream.get_final_response().output_parsed
    usage = reply.usage
    assert answer and usage
    return Summary(
        text=reply.output_text,
        reasoning="".join(part.text for item in reply.output if item.type == "reasoning" for part in item.summary),
        calls=[(call.call_id, call.name, json.loads(call.arguments)) for call in calls],
        usage=[
            usage.input_tokens,
            usage.input_tokens_details.cached_tokens,
            usage.output_tokens,
            usage.output_tokens_details.reasoning_tokens,
        ],
        stars=answer.stars,
    )


def run_chat_completions(url: str, model: str) -> Summary:
    client = openai.OpenAI(base_url=f"{url}/v1", api_key="key", max_retries=0, _strict_response_validation=True)
    history: list[Any] = [{"role": "user", "content": "go"}]
    with client.chat.completions.stream(
        model=model,
        messages=history,
        tools=[{"type": "function", "function": {"name": "add", "parameters": PARAMETERS}}],
        stream_options={"include_usage": True},
    ) as stream:
        completion = stream.get_final_completion()
    reply = completion.choices[0].message
    calls = reply.tool_calls or []
    # The stream helper adds fields to each call that are not part of the API.
    helper_fields: Any = {"__all__": {"index": True, "function": {"parsed_arguments"}}}
    history.append(
        reply.model_dump(exclude_none=True, exclude={"tool_calls": helper_fields, "reasoning_content": True})
    )
    history += [{"role": "tool", "tool_call_id": call.id, "content": "3"} for call in calls]
    # Only OpenAI's own models support a response schema in this API.
    with client.chat.completions.stream(model="gpt-4.1", messages=history, response_format=Review) as answer_stream:
        answer = answer_stream.get_final_completion().choices[0].message.parsed
    usage = completion.usage
    assert answer and usage and usage.prompt_tokens_details and usage.completion_tokens_details
    return Summary(
        text=reply.content or "",
        reasoning=reply.model_dump()["reasoning_content"],
        calls=[(call.id, call.function.name, json.loads(call.function.arguments)) for call in calls],
        usage=[
            usage.prompt_tokens,
            usage.prompt_tokens_details.cached_tokens,
            usage.completion_tokens,
            usage.completion_tokens_details.reasoning_tokens,
        ],
        stars=answer.stars,
    )


def run_messages(url: str, model: str) -> Summary:
    client = anthropic.Anthropic(base_url=url, api_key="key", max_retries=0, _strict_response_validation=True)
    history: list[Any] = [{"role": "user", "content": "go"}]
    options: dict[str, Any] = {
        "model": model,
        "max_tokens": 4000,
        "thinking": {"type": "adaptive"},
        "tools": [{"name": "add", "input_schema": PARAMETERS}],
    }
    with client.messages.stream(messages=history, **options) as stream:
        reply = stream.get_final_message()
    calls = [block for block in reply.content if block.type == "tool_use"]
    results = [{"type": "tool_result", "tool_use_id": call.id, "content": "3"} for call in calls]
    history += [{"role": "assistant", "content": reply.content}, {"role": "user", "content": results}]
    with client.messages.stream(messages=history, output_format=Review, **options) as answer_stream:
        answer = answer_stream.get_final_message().parsed_output
    usage = reply.usage
    assert answer and usage.output_tokens_details
    return Summary(
        text="".join(block.text for block in reply.content if block.type == "text"),
        reasoning="".join(block.thinking for block in reply.content if block.type == "thinking"),
        calls=[(call.id, call.name, call.input) for call in calls],
        usage=[
            usage.input_tokens + (usage.cache_read_input_tokens or 0) + (usage.cache_creation_input_tokens or 0),
            usage.cache_read_input_tokens,
            usage.output_tokens,
            usage.output_tokens_details.thinking_tokens,
        ],
        stars=answer.stars,
    )


def run_gemini(url: str, model: str) -> Summary:
    client = genai.Client(api_key="key", http_options=gemini.HttpOptions(base_url=url))
    declaration = gemini.FunctionDeclaration(name="add", parameters_json_schema=PARAMETERS)
    config = gemini.GenerateContentConfig(
        tools=[gemini.Tool(function_declarations=[declaration])],
        thinking_config=gemini.ThinkingConfig(thinking_level=gemini.ThinkingLevel.LOW, include_thoughts=True),
    )
    history: list[Any] = [gemini.UserContent("go")]
    chunks = list(client.models.generate_content_stream(model=model, contents=history, config=config))
    parts = [part for chunk in chunks for part in chunk.parts or []]
    calls = [part.function_call for part in parts if part.function_call]
    results = [gemini.Part.from_function_response(name=call.name or "", response={"output": "3"}) for call in calls]
    history += [gemini.ModelContent(parts), gemini.UserContent(results)]
    config.response_mime_type = "application/json"
    config.response_json_schema = Review.model_json_schema()
    answer_chunks = client.models.generate_content_stream(model=model, contents=history, config=config)
    answer = Review.model_validate_json("".join(chunk.text or "" for chunk in answer_chunks))
    usage = chunks[-1].usage_metadata
    assert usage
    return Summary(
        text="".join(part.text or "" for part in parts if not part.thought),
        reasoning="".join(part.text or "" for part in parts if part.thought),
        calls=[(call.id, call.name, call.args) for call in calls],
        usage=[
            usage.prompt_token_count,
            usage.cached_content_token_count,
            (usage.candidates_token_count or 0) + (usage.thoughts_token_count or 0),
            usage.thoughts_token_count,
        ],
        stars=answer.stars,
    )


def main() -> None:
    runners = {
        "Responses": run_responses,
        "ChatCompletions": run_chat_completions,
        "Messages": run_messages,
        "Gemini": run_gemini,
    }
    summaries = [runners[entry["api"]](entry["url"], entry["model"]) for entry in json.load(sys.stdin)]
    json.dump([asdict(summary) for summary in summaries], sys.stdout)


if __name__ == "__main__":
    main()
