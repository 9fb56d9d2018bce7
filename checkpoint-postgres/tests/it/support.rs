//! Direct access to a test server, bypassing the library.

use tokio_postgres::{Client, NoTls};

pub(crate) async fn connect_client(url: &str) -> Client {
    let (client, connection) = tokio_postgres::connect(url, NoTls).await.unwrap();
    tokio::spawn(connection);
    client
}

pub(crate) async fn query_integer(client: &Client, sql: &str) -> i64 {
    client.query_one(sql, &[]).await.unwrap().get(0)
}

/// Extends `url` so that its connections default to the `SERIALIZABLE` isolation level.
pub(crate) fn build_serializable_url(url: &str) -> String {
    format!("{url}?options=-c%20default_transaction_isolation%3Dserializable")
}
