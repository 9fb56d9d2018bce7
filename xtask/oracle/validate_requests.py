"""Validates request bodies against the request types of the providers' official SDKs.

Reads a JSON list of `{"api", "body"}` from standard input. Prints the error of each request, or null if it is valid,
and the finish reasons that each SDK declares.
"""

import collections.abc
import copy
import functools
import json
import sys
import types
from typing import Annotated, Any, Literal, NotRequired, Required, Union, get_args, get_origin

import pydantic
from anthropic.types import StopReason
from anthropic.types.beta import message_create_params
from google.genai import types as gemini
from openai.types.chat import chat_completion_chunk, completion_create_params
from openai.types.responses import response, response_create_params
from typing_extensions import get_type_hints, is_typeddict


class GeminiRequest(pydantic.BaseModel, extra="forbid"):
    """The body of `streamGenerateContent`. The SDK declares the type of each field, but not of the body."""

    contents: list[gemini.Content]
    systemInstruction: gemini.Content | None = None
    tools: list[gemini.Tool] | None = None
    toolConfig: gemini.ToolConfig | None = None
    generationConfig: gemini.GenerationConfig | None = None


@functools.cache
def get_fields(typed_dict: Any) -> dict[str, Any]:
    return get_type_hints(typed_dict, include_extras=True)


def find_errors(value: Any, annotation: Any, path: str) -> list[str]:
    """Compares `value` with a type of OpenAI's or Anthropic's SDK.

    Pydantic cannot do this: it ignores unknown keys in a `TypedDict`, and validates an `Iterable` only lazily.
    """
    origin = get_origin(annotation)
    arguments = get_args(annotation)
    if origin in (Required, NotRequired, Annotated):
        return find_errors(value, arguments[0], path)
    if origin in (Union, types.UnionType):
        # The member with the fewest errors, and then the deepest path, is most likely the intended one.
        candidates = [find_errors(value, member, path) for member in arguments]
        return min(candidates, key=lambda errors: (len(errors), -sum(error.count("/") for error in errors)))
    if is_typeddict(annotation) and isinstance(value, dict):
        return find_field_errors(value, get_fields(annotation), path)
    is_list_type = origin in (list, collections.abc.Iterable) or getattr(origin, "__name__", "") == "SequenceNotStr"
    if (is_list_type or origin is collections.abc.Sequence) and isinstance(value, list):
        return [
            error for index, item in enumerate(value) for error in find_errors(item, arguments[0], f"{path}/{index}")
        ]
    if origin is dict and isinstance(value, dict):
        return [error for key, item in value.items() for error in find_errors(item, arguments[1], f"{path}/{key}")]
    if origin is Literal and value in arguments:
        return []
    if annotation in (object, type(value)) or (annotation is float and type(value) is int):
        return []
    return [f"{path}: {json.dumps(value):.200} is not a {annotation}"]


def find_field_errors(value: dict[str, Any], fields: dict[str, Any], path: str) -> list[str]:
    errors = [f"{path}/{name}: unknown field" for name in value if name not in fields]
    for name, annotation in fields.items():
        if name in value:
            errors += find_errors(value[name], annotation, f"{path}/{name}")
        elif get_origin(annotation) is Required:
            errors.append(f"{path}/{name}: missing field")
    return errors


def remove_chat_extensions(body: dict[str, Any]) -> dict[str, Any]:
    """Removes the fields that other vendors add to OpenAI's API, unless the request is for one of OpenAI's models."""
    body = copy.deepcopy(body)
    if not body["model"].startswith("gpt-"):
        body.pop("thinking", None)
        for message in body["messages"]:
            message.pop("reasoning_content", None)
            for call in message.get("tool_calls", []):
                call.pop("extra_content", None)
    return body


def validate_request(api: str, body: dict[str, Any]) -> str | None:
    if api == "Responses":
        errors = find_errors(body, response_create_params.ResponseCreateParamsStreaming, api)
    elif api == "ChatCompletions":
        errors = find_errors(
            remove_chat_extensions(body), completion_create_params.CompletionCreateParamsStreaming, api
        )
    elif api == "Messages":
        # The SDK omits the sampling parameters, which only older models accept.
        body = {name: value for name, value in body.items() if name not in ("temperature", "top_p")}
        errors = find_errors(body, message_create_params.MessageCreateParamsStreaming, api)
    else:
        try:
            GeminiRequest.model_validate_json(json.dumps(body))
            errors = []
        except pydantic.ValidationError as error:
            errors = [str(error)]
    return "; ".join(errors) or None


def list_literals(annotation: Any) -> list[str]:
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    return [literal for member in get_args(annotation) for literal in list_literals(member)]


def main() -> None:
    finish_reasons = {
        "Responses": ["completed", *list_literals(response.IncompleteDetails.model_fields["reason"].annotation)],
        "ChatCompletions": list_literals(chat_completion_chunk.Choice.model_fields["finish_reason"].annotation),
        "Messages": list_literals(StopReason),
        "Gemini": [reason.value for reason in gemini.FinishReason],
    }
    output = {
        "errors": [validate_request(request["api"], request["body"]) for request in json.load(sys.stdin)],
        "finish_reasons": {api: sorted(reasons) for api, reasons in finish_reasons.items()},
    }
    json.dump(output, sys.stdout)


if __name__ == "__main__":
    main()
