//! Uses Superstep's SQLite checkpointer and `sqlx` in one program, on one database file.
//!
//! A program can link only one version of `libsqlite3-sys`, so this project builds only if both accept the same one.

use sqlx::{SqlitePool, sqlite::SqliteConnectOptions};
use superstep::{START, State, StateGraph, sqlite::SqliteCheckpointer};

#[derive(State, Clone, Default)]
struct Order {
    #[reduce(append)]
    row_ids: Vec<i64>,
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let directory = tempfile::tempdir()?;
    let database_path = directory.path().join("shop.db");
    let checkpointer = SqliteCheckpointer::open(&database_path).await?;
    let pool = SqlitePool::connect_with(SqliteConnectOptions::new().filename(&database_path)).await?;
    sqlx::query("CREATE TABLE shipments (id INTEGER PRIMARY KEY)").execute(&pool).await?;

    let node_pool = pool.clone();
    let graph = StateGraph::<Order>::new()
        .node("ship", |_, _| async move {
            let result = sqlx::query("INSERT INTO shipments DEFAULT VALUES").execute(&node_pool).await?;
            Ok(Order::update().row_ids([result.last_insert_rowid()]))
        })
        .edge(START, "ship")
        .checkpointer(checkpointer)
        .compile()?;

    graph.invoke(Order::update(), "order-1").await?.finished()?;
    let order = graph.invoke(Order::update(), "order-1").await?.finished()?;
    assert_eq!(order.row_ids, [1, 2]);

    let shipment_count: i64 = sqlx::query_scalar("SELECT count(*) FROM shipments").fetch_one(&pool).await?;
    assert_eq!(shipment_count, 2);
    Ok(())
}
