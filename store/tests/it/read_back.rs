//! What a type writes, it can read; and an update erases nothing that its type does not know.

use std::assert_matches;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use superstep_store::StoreError;

use crate::create_store;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Note {
    #[serde(skip_serializing_if = "String::is_empty")]
    text: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    replies: Vec<Note>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    votes: BTreeMap<u8, u8>,
}

#[tokio::test]
async fn omitted_empty_fields_are_read_back() {
    let store = create_store();
    let reply = Note { text: "yes".into(), ..Note::default() };
    let note = Note { replies: [vec![reply; 100], vec![Note::default()]].concat(), ..Note::default() };
    store.batch().put(["n"], "k", &note).await.unwrap();
    assert_eq!(store.get(["n"], "k").await.unwrap(), Some(note));

    store.update(["n"], "k", |_| Note::default()).await.unwrap();
    assert_eq!(store.search(["n"]).of::<Note>().await.unwrap()[0].value, Note::default());
    assert_eq!(store.get(["n"], "k").await.unwrap(), Some(json!({})));
}

#[tokio::test]
async fn missing_field_is_an_error_if_none_was_omitted() {
    let store = create_store();
    store.put(["n"], "k", json!({"text": "yes"})).await.unwrap();
    assert_matches!(store.get::<Note>(["n"], "k").await, Err(StoreError::WrongType { .. }));
}

#[tokio::test]
async fn update_rejects_an_unreadable_value_and_returns_the_stored_one() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Flags {
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        is_active: bool,
        #[serde(skip)]
        is_admin: bool,
    }
    let store = create_store();
    let stored = store.update(["n"], "k", |_| Flags { is_active: true, is_admin: true }).await.unwrap();
    assert_eq!(stored, Flags { is_active: true, is_admin: false });

    let result = store.update(["n"], "k", |_| Flags { is_active: false, is_admin: false }).await;
    assert_matches!(result, Err(StoreError::Invalid(_)));
    assert_eq!(store.get(["n"], "k").await.unwrap(), Some(stored));
}

#[tokio::test]
async fn update_does_not_erase_an_unknown_field() {
    #[derive(Debug, Serialize, Deserialize)]
    struct Profile {
        #[serde(alias = "login")]
        name: String,
    }
    let store = create_store();
    let rewrite = || store.update(["n"], "k", Option::<Vec<Profile>>::unwrap_or_default);
    store.put(["n"], "k", json!([{"login": "alice", "phone": null}])).await.unwrap();
    assert_eq!(rewrite().await.unwrap()[0].name, "alice");

    let newer_value = json!([{"name": "alice", "phone": "555-0100"}]);
    store.put(["n"], "k", &newer_value).await.unwrap();
    assert_matches!(rewrite().await, Err(StoreError::WrongType { source, .. }) if source.to_string().contains("`phone`"));
    assert_eq!(store.get::<Value>(["n"], "k").await.unwrap(), Some(newer_value));
}

#[tokio::test]
async fn missing_field_is_an_error_if_only_another_was_omitted() {
    #[derive(Debug, Serialize, Deserialize)]
    struct Account {
        text: String,
        iban: String,
    }
    let store = create_store();
    store.put(["n"], "k", Note { text: "yes".into(), ..Note::default() }).await.unwrap();
    assert_matches!(store.get::<Account>(["n"], "k").await, Err(StoreError::WrongType { .. }));
}
