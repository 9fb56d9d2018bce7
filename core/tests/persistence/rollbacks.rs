//! An older release on a thread that a newer release has written.

use serde::{Deserialize, Serialize};
use superstep_checkpoint::MemoryCheckpointer;
use superstep_core::{Error, Graph, START, State, StateGraph};

use crate::fixtures::*;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "kind")]
enum OldContact {
    Person {
        #[serde(alias = "full_name")]
        name: String,
    },
}

#[derive(State, Clone, Debug, Default)]
struct Old {
    #[reduce(append)]
    contacts: Vec<OldContact>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "kind")]
enum NewContact {
    Person { full_name: String, phone: Option<String> },
}

#[derive(State, Clone, Debug)]
struct New {
    #[reduce(append)]
    contacts: Vec<NewContact>,
    rating: Option<u8>,
    retry_limit: u8,
}

impl Default for New {
    fn default() -> Self {
        Self { contacts: Vec::new(), rating: None, retry_limit: 3 }
    }
}

fn build_noop<S: State>(backend: &MemoryCheckpointer) -> Graph<S> {
    StateGraph::<S>::new().node("noop", |_, _| async { Ok(()) }).edge(START, "noop").compile_with(backend)
}

fn add_contact(phone: Option<&str>) -> NewUpdate {
    New::update().contacts([NewContact::Person { full_name: "alice".into(), phone: phone.map(Into::into) }])
}

#[tokio::test]
async fn older_release_continues_if_the_new_fields_were_never_written() {
    let backend = MemoryCheckpointer::new();
    expect_finished(build_noop::<New>(&backend).invoke(add_contact(None), "t").await);
    assert_eq!(expect_finished(build_noop::<Old>(&backend).invoke(Old::update(), "t").await).contacts.len(), 1);
    assert_eq!(expect_finished(build_noop::<New>(&backend).invoke(New::update(), "t").await).retry_limit, 3);
}

#[tokio::test]
async fn older_release_rejects_data_that_it_would_erase() {
    let cases = [
        (add_contact(Some("555-0100")), r#"retired = "contacts.phone""#),
        (New::update().rating(Some(5)), "rating"),
        (New::update().retry_limit(0), "retry_limit"),
    ];
    for (update, expected) in cases {
        let backend = MemoryCheckpointer::new();
        let (warm_graph, new_graph) = (build_noop::<Old>(&backend), build_noop::<New>(&backend));
        expect_finished(new_graph.invoke(New::update(), "t").await);
        expect_finished(warm_graph.invoke(Old::update(), "t").await);
        expect_finished(new_graph.invoke(update, "t").await);

        for graph in [warm_graph, build_noop::<Old>(&backend)] {
            let error = graph.invoke(Old::update(), "t").await.unwrap_err();
            assert!(matches!(error, Error::StoredState { .. }) && error.to_string().contains(expected), "{error}");
        }
    }
}

#[tokio::test]
async fn retired_nested_field_is_discarded() {
    #[derive(State, Clone, Default)]
    #[state(retired = "contacts.phone")]
    struct Retiring {
        contacts: Vec<OldContact>,
    }
    let backend = MemoryCheckpointer::new();
    expect_finished(build_noop::<New>(&backend).invoke(add_contact(Some("555-0100")), "t").await);
    assert_eq!(
        expect_finished(build_noop::<Retiring>(&backend).invoke(Retiring::update(), "t").await).contacts.len(),
        1
    );
}

#[tokio::test]
async fn complete_write_retains_unknown_fields() {
    #[derive(State, Clone, Default)]
    struct Branch {
        owner: String,
    }
    #[derive(State, Clone, Default)]
    #[state(retired = "contacts", retired = "rating")]
    struct Later {
        retry_limit: u8,
    }
    let backend = MemoryCheckpointer::new();
    expect_finished(build_noop::<New>(&backend).invoke(New::update(), "t").await);
    expect_finished(build_noop::<Branch>(&backend).invoke(Branch::update(), "t").await);
    assert_eq!(expect_finished(build_noop::<Later>(&backend).invoke(Later::update(), "t").await).retry_limit, 3);
}
