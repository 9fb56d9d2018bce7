use std::{
    assert_matches,
    sync::{Arc, Mutex, Weak},
};

use redis::FromRedisValue;
use superstep_checkpoint_redis::{Redis, RedisStore};
use superstep_store::{
    Batch, StoreError, StoreHandle, store_suite,
    suite::{self, shared, unique_name},
};
use xtask::servers::{self, RedisCluster, ServerHandle};

fn get_shared_server() -> Arc<ServerHandle<servers::Redis>> {
    static SERVER: Mutex<Weak<ServerHandle<servers::Redis>>> = Mutex::new(Weak::new());
    shared(&SERVER, || servers::get_or_start_redis().unwrap())
}

async fn connect_store(url: &str, prefix: &str) -> StoreHandle {
    Redis::builder().prefix(prefix).connect(url).await.unwrap().store().await.unwrap().into()
}

fn run_command<T: FromRedisValue>(url: &str, arguments: &[&str]) -> T {
    redis::Cmd::new().arg(arguments).query(&mut redis::Client::open(url).unwrap()).unwrap()
}

mod single_server {
    use super::*;

    store_suite!(
        #[ignore = "needs Redis"]
        {
            let server = get_shared_server();
            (connect_store(&server.url, &unique_name()).await, server)
        }
    );
}

mod cluster {
    use super::*;

    static CLUSTER: Mutex<Weak<RedisCluster>> = Mutex::new(Weak::new());

    store_suite!(
        #[ignore = "needs Redis Cluster"]
        {
            let cluster = shared(&CLUSTER, || RedisCluster::start().unwrap());
            (connect_store(&cluster.url(), &unique_name()).await, cluster)
        }
    );
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Valkey"]
async fn valkey_semantic_search_matches_reference_model() {
    let server = servers::Redis::start_valkey().unwrap();
    suite::random_semantic_searches_agree_with_a_model(connect_store(&server.url(), "app").await).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Redis"]
async fn two_connections_share_one_store() {
    let server = get_shared_server();
    let prefix = unique_name();
    let (first, second) = tokio::join!(connect_store(&server.url, &prefix), connect_store(&server.url, &prefix));
    suite::two_connections_share_one_store(first, second).await;
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn evicted_key_is_backend_error() {
    let server = get_shared_server();
    for evicted in ["items", "paths", "expiries"] {
        let prefix = unique_name();
        let store = connect_store(&server.url, &prefix).await;
        store.put(["n"], "k", 0).await.unwrap();
        assert_eq!(run_command::<u8>(&server.url, &["DEL", &format!("{prefix}:{{store:{prefix}}}:{evicted}")]), 1);

        for error in [store.get::<u8>(["n"], "k").await.unwrap_err(), store.put(["n"], "k", 1).await.unwrap_err()] {
            assert!(matches!(error, StoreError::Backend(_)) && error.to_string().contains("evicted"), "{error}");
        }
    }
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn server_at_maxmemory_rejects_batch_atomically_and_allows_deletes() {
    let server = servers::Redis::start().unwrap();
    let store = StoreHandle::new(RedisStore::connect(server.url()).await.unwrap());
    store.put(["n"], "a", 0).await.unwrap();
    run_command::<()>(&server.url(), &["CONFIG", "SET", "maxmemory", "1"]);

    assert_matches!(store.batch().delete(["n"], "a").put(["n"], "b", 0).await, Err(StoreError::Backend(_)));
    assert_eq!(store.search(["n"]).await.unwrap()[0].key, "a");
    store.delete(["n"], "a").await.unwrap();
    assert!(store.search(["n"]).await.unwrap().is_empty());
}

#[tokio::test]
#[ignore = "needs Redis Cluster"]
async fn resent_cluster_write_is_applied_once() {
    type SlowLog = Vec<(u64, u64, u64, Vec<String>, String, String)>;
    let cluster = RedisCluster::start().unwrap();
    let store = connect_store(&cluster.url(), "app").await;
    store.put(["n"], "other", 0).await.unwrap();
    let mut node_urls = cluster.nodes.iter().map(servers::Redis::url);
    let node_url = node_urls.find(|url| run_command::<u8>(url, &["DBSIZE"]) > 0).unwrap();
    run_command::<()>(&node_url, &["CONFIG", "SET", "slowlog-log-slower-than", "0"]);

    let writes: [Batch; 3] =
        [store.put(["n"], "k", 1).if_absent().into(), store.put(["n"], "k", 1).into(), store.delete(["n"], "k").into()];
    for write in writes {
        write.await.unwrap();
        let slow_log: SlowLog = run_command(&node_url, &["SLOWLOG", "GET", "50"]);
        let (.., script_call, _, _) = slow_log.iter().find(|(.., arguments, _, _)| arguments[0] == "EVALSHA").unwrap();
        let script_call = Vec::from_iter(script_call.iter().map(String::as_str));
        store.put(["n"], "k", 2).await.unwrap();

        assert_eq!(
            run_command::<Option<usize>>(&node_url, &script_call),
            None,
            "the resent call must not report a conflict"
        );
        assert_eq!(store.get(["n"], "k").await.unwrap(), Some(2));
    }
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn stopped_server_is_unavailable() {
    let server = servers::Redis::start().unwrap();
    let store = connect_store(&server.url(), "app").await;
    drop(server);
    assert_matches!(store.put(["n"], "k", 0).await, Err(StoreError::Unavailable(_)));
}
