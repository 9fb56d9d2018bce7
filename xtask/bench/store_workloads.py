"""The store workloads on LangGraph. Each checks its results, and returns the seconds that its calls took."""

import random
from collections.abc import Awaitable, Callable
from time import perf_counter
from typing import Any

from graph_workloads import generate_text
from langgraph.store.base import PutOp

ITEMS_PER_USER = 100
GET_COUNT = 1000
SEARCH_COUNT = 200
DIMENSIONS = 384


def create_index_config() -> Any:
    """Returns an index whose embedder selects a precomputed vector by the text's first two digits, at no cost."""
    vectors = [[random.random() - 0.5 for _ in range(DIMENSIONS)] for _ in range(ITEMS_PER_USER)]

    async def embed_texts(texts: list[str]) -> list[list[float]]:
        return [vectors[int(text[:2])] for text in texts]

    # The SQLite store reads `text_fields` instead of `fields`.
    return {"dims": DIMENSIONS, "embed": embed_texts, "fields": ["text"], "text_fields": ["text"]}


def generate_item(index: int) -> tuple[tuple[str, str], str, dict[str, Any]]:
    """Returns the namespace, key and value of the item at `index`."""
    user_index, item_index = divmod(index, ITEMS_PER_USER)
    return (
        ("users", f"u{user_index:06}"),
        f"k{item_index}",
        {"text": f"{item_index:02} {generate_text(200)}", "stars": item_index % 5},
    )


async def populate_store(store: Any, size: int) -> tuple[str, str]:
    """Writes `size` items, and returns the namespace of a user in the middle of the key order."""
    for first_index in range(0, size, ITEMS_PER_USER):
        await store.abatch(
            [PutOp(*generate_item(index)) for index in range(first_index, min(size, first_index + ITEMS_PER_USER))]
        )
    return generate_item((size - ITEMS_PER_USER) // 2)[0]


async def time_puts(store: Any, size: int) -> float:
    items = [generate_item(index) for index in range(size)]
    start_time = perf_counter()
    for namespace, key, value in items:
        await store.aput(namespace, key, value)
    seconds = perf_counter() - start_time
    assert len(await store.asearch(("users",), limit=size + 1)) == size
    return seconds


async def time_gets(store: Any, size: int) -> float:
    namespace = await populate_store(store, size)
    keys = [f"k{index}" for index in range(ITEMS_PER_USER)]
    start_time = perf_counter()
    for index in range(GET_COUNT):
        assert (await store.aget(namespace, keys[index % ITEMS_PER_USER])).value["stars"] == index % 5
    return perf_counter() - start_time


async def time_filtered_searches(store: Any, size: int) -> float:
    namespace = await populate_store(store, size)
    start_time = perf_counter()
    for index in range(SEARCH_COUNT):
        hits = await store.asearch(namespace, filter={"stars": index % 5})
        assert [hit.value["stars"] for hit in hits] == [index % 5] * 10
    return perf_counter() - start_time


async def time_semantic_searches(store: Any, size: int) -> float:
    namespace = await populate_store(store, size)
    start_time = perf_counter()
    for index in range(SEARCH_COUNT):
        hits = await store.asearch(namespace, query=f"{index % ITEMS_PER_USER:02}")
        assert (len(hits), hits[0].key) == (10, f"k{index % ITEMS_PER_USER}")
    return perf_counter() - start_time


WORKLOADS: dict[str, Callable[[Any, int], Awaitable[float]]] = {
    "store-put": time_puts,
    "store-get": time_gets,
    "store-search": time_filtered_searches,
    "store-semantic": time_semantic_searches,
}
