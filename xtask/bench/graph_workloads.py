"""The graph and agent workloads on LangGraph. Each checks its result, and returns the seconds that its runs took."""

import asyncio
import operator
import random
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from time import perf_counter
from typing import Annotated, Any, TypedDict

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool
from langgraph.channels import DeltaChannel
from langgraph.graph import END, START, StateGraph
from langgraph.graph.message import add_messages
from langgraph.types import Send


@dataclass
class BenchContext:
    """The settings of one benchmark run."""

    checkpointer: Any
    size: int
    use_delta_channel: bool

    async def invoke_graph(self, compiled_graph: Any, graph_input: Any, thread: str = "t") -> Any:
        config = {"configurable": {"thread_id": thread}, "recursion_limit": 2 * self.size + 20}
        return await compiled_graph.ainvoke(
            graph_input, config, **({"durability": "sync"} if self.checkpointer else {})
        )


def generate_text(length: int) -> str:
    """Generates random text, so that a database's compression does not understate the bytes stored."""
    return random.randbytes(length // 2).hex()


class Counter(TypedDict):
    count: int
    padding: str


def build_counter_graph(final_count: int, checkpointer: Any) -> Any:
    async def add(state: Counter) -> Any:
        return {"count": state["count"] + 1}

    async def route_add(state: Counter) -> str:
        return "add" if state["count"] < final_count else END

    return (
        StateGraph(Counter)
        .add_node(add)
        .add_edge(START, "add")
        .add_conditional_edges("add", route_add)
        .compile(checkpointer)
    )


async def time_loop(context: BenchContext, padding: str = "") -> float:
    compiled_graph = build_counter_graph(context.size, context.checkpointer)
    start_time = perf_counter()
    assert (await context.invoke_graph(compiled_graph, {"count": 0, "padding": padding}))["count"] == context.size
    return perf_counter() - start_time


async def time_threads(context: BenchContext) -> float:
    compiled_graph = build_counter_graph(10, context.checkpointer)
    start_time = perf_counter()
    states = await asyncio.gather(
        *(context.invoke_graph(compiled_graph, {"count": 0}, f"t{index}") for index in range(context.size))
    )
    assert all(state["count"] == 10 for state in states)
    return perf_counter() - start_time


class Items(TypedDict):
    items: Annotated[list[int], operator.add]
    count: int


async def time_fanout(context: BenchContext) -> float:
    async def create_sends(state: Items) -> list[Send]:
        return [Send("work", item) for item in range(context.size)]

    async def work(state: Any) -> Any:
        return {"items": [state]}

    async def join(state: Items) -> Any:
        return {"count": len(state["items"])}

    graph = StateGraph(Items).add_node(work).add_node(join)
    compiled_graph = (
        graph.add_conditional_edges(START, create_sends).add_edge("work", "join").compile(context.checkpointer)
    )
    start_time = perf_counter()
    assert (await context.invoke_graph(compiled_graph, {"items": []}))["count"] == context.size
    return perf_counter() - start_time


def concatenate_writes(state: list[Any], writes: Sequence[Any]) -> list[Any]:
    return state + [message for write in writes for message in write]


class Chat(TypedDict):
    messages: Annotated[list[Any], add_messages]


class DeltaChat(TypedDict):
    messages: Annotated[list[Any], DeltaChannel(concatenate_writes)]


async def time_chat(context: BenchContext, *, new_graph_per_turn: bool = False) -> float:
    async def call_model(state: Any) -> Any:
        return {"messages": [AIMessage(generate_text(1000))]}

    async def call_tool(state: Any) -> Any:
        return {"messages": [ToolMessage(generate_text(1000), tool_call_id="c")]}

    def build_graph() -> Any:
        graph: Any = StateGraph(DeltaChat) if context.use_delta_channel else StateGraph(Chat)
        graph.add_sequence([("ask", call_model), ("tool", call_tool), ("answer", call_model)])
        return graph.add_edge(START, "ask").compile(context.checkpointer)

    compiled_graph = build_graph()
    start_time = perf_counter()
    for _ in range(context.size):
        state = await context.invoke_graph(
            build_graph() if new_graph_per_turn else compiled_graph, {"messages": [HumanMessage(generate_text(1000))]}
        )
    assert len(state["messages"]) == 4 * context.size
    return perf_counter() - start_time


class ScriptedModel(BaseChatModel):
    """Requests `tool_call_count` calls of `add`, one in each reply, and then answers."""

    tool_call_count: int

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def bind_tools(self, tools: Any, **kwargs: Any) -> Any:
        return self

    def _generate(self, messages: list[BaseMessage], *args: Any, **kwargs: Any) -> ChatResult:
        completed_calls = len(messages) // 2
        call = {"name": "add", "args": {"a": completed_calls, "b": 1}, "id": f"call-{completed_calls}"}
        reply = AIMessage("", tool_calls=[call]) if completed_calls < self.tool_call_count else AIMessage("done")
        return ChatResult(generations=[ChatGeneration(message=reply)])

    async def _agenerate(self, messages: list[BaseMessage], *args: Any, **kwargs: Any) -> ChatResult:
        return self._generate(messages)


@tool
async def add(a: int, b: int) -> int:
    """Adds two numbers."""
    return a + b


async def time_agent(context: BenchContext) -> float:
    compiled_graph = create_agent(ScriptedModel(tool_call_count=context.size), [add], checkpointer=context.checkpointer)
    start_time = perf_counter()
    state = await context.invoke_graph(compiled_graph, {"messages": [HumanMessage("count")]})
    assert state["messages"][-2].content == str(context.size)
    return perf_counter() - start_time


WORKLOADS: dict[str, Callable[[BenchContext], Awaitable[float]]] = {
    "loop": time_loop,
    "wide": lambda context: time_loop(context, generate_text(1_000_000)),
    "threads": time_threads,
    "fanout": time_fanout,
    "chat": time_chat,
    "chat-cold": lambda context: time_chat(context, new_graph_per_turn=True),
    "agent": time_agent,
}
