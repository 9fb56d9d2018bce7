"""Runs the benchmark's workloads on Python LangGraph, in its fastest configuration with Superstep's durability.

    python langgraph_peer.py WORKLOAD BACKEND SIZE [--delta]

The postgres backend reads POSTGRES_URL, creates a temporary schema there, and drops it at the end.
"""

import argparse
import contextlib
import json
import os
import resource
import tempfile
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

import graph_workloads
import store_workloads
import uvloop
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.store.memory import InMemoryStore
from langgraph.store.postgres.aio import AsyncPostgresStore
from langgraph.store.sqlite.aio import AsyncSqliteStore
from psycopg import AsyncConnection
from psycopg_pool import AsyncConnectionPool

Report = dict[str, Any]


@contextlib.asynccontextmanager
async def create_sqlite_path(report: Report) -> AsyncIterator[str]:
    """Yields the path of a temporary database, and afterwards adds the size of its files to `report`."""
    with tempfile.TemporaryDirectory() as directory:
        yield f"{directory}/bench.db"
        report["bytes_stored"] = sum(file.stat().st_size for file in Path(directory).iterdir())


@contextlib.asynccontextmanager
async def open_postgres_pool(report: Report) -> AsyncIterator[Any]:
    """Yields a pool on a temporary schema, and afterwards adds the schema's size to `report`."""
    url = os.environ["POSTGRES_URL"]
    schema = f"bench_{os.getpid()}"
    options = {"autocommit": True, "prepare_threshold": 0, "options": f"-c search_path={schema},public"}
    async with await AsyncConnection.connect(url, autocommit=True) as admin:
        await admin.execute(f"CREATE SCHEMA {schema}")
        try:
            async with AsyncConnectionPool(url, min_size=16, kwargs=options, open=False) as pool:
                await pool.wait()
                yield pool
            query = "SELECT sum(pg_total_relation_size(relid)) FROM pg_stat_user_tables WHERE schemaname = %s"
            rows = await (await admin.execute(query, [schema])).fetchall()
            report["bytes_stored"] = int(rows[0][0])
        finally:
            await admin.execute(f"DROP SCHEMA {schema} CASCADE")


async def open_checkpointer(backend: str, stack: contextlib.AsyncExitStack, report: Report) -> Any:
    checkpointer: Any
    if backend in ("none", "memory"):
        return InMemorySaver() if backend == "memory" else None
    if backend == "sqlite":
        path = await stack.enter_async_context(create_sqlite_path(report))
        checkpointer = await stack.enter_async_context(AsyncSqliteSaver.from_conn_string(path))
    else:
        checkpointer = AsyncPostgresSaver(await stack.enter_async_context(open_postgres_pool(report)))
    await checkpointer.setup()
    return checkpointer


async def open_store(backend: str, index: Any, stack: contextlib.AsyncExitStack, report: Report) -> Any:
    store: Any
    if backend == "memory":
        return InMemoryStore(index=index)
    if backend == "sqlite":
        path = await stack.enter_async_context(create_sqlite_path(report))
        store = await stack.enter_async_context(AsyncSqliteStore.from_conn_string(path, index=index))
        # WAL is as durable as the store's default journal mode, and faster.
        await store.conn.execute("PRAGMA journal_mode = WAL")
    else:
        store = AsyncPostgresStore(await stack.enter_async_context(open_postgres_pool(report)), index=index)
    await store.setup()
    return store


async def main(args: argparse.Namespace) -> None:
    report: Report = {"workload": args.workload, "backend": args.backend, "size": args.size}
    async with contextlib.AsyncExitStack() as stack:
        if args.workload in store_workloads.WORKLOADS:
            index = store_workloads.create_index_config() if args.workload == "store-semantic" else None
            store = await open_store(args.backend, index, stack, report)
            report["seconds"] = await store_workloads.WORKLOADS[args.workload](store, args.size)
        else:
            context = graph_workloads.BenchContext(
                await open_checkpointer(args.backend, stack, report), args.size, args.delta
            )
            report["seconds"] = await graph_workloads.WORKLOADS[args.workload](context)
    report["peak_rss_kb"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(json.dumps(report))


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("workload", choices=[*graph_workloads.WORKLOADS, *store_workloads.WORKLOADS])
    parser.add_argument("backend", choices=["none", "memory", "sqlite", "postgres"])
    parser.add_argument("size", type=int)
    parser.add_argument("--delta", action="store_true", help="store messages in the opt-in delta channel")
    uvloop.run(main(parser.parse_args()))
