//! `KeyedList` and `Map`, compared with the standard collections.

use std::collections::BTreeMap;

use proptest::collection::vec;
use proptest::prelude::*;
use serde_json::json;
use superstep_core::{KeyedList, Map};

use crate::fixtures::{Job, create_job, create_proptest_config};

proptest! {
    #![proptest_config(create_proptest_config())]

    #[test]
    fn keyed_list_and_its_earlier_clones_match_a_vec_model(edits in vec((0..100u8, any::<u8>()), 0..200)) {
        let mut list = KeyedList::new();
        let mut model = Vec::<Job>::new();
        let mut history = Vec::new();
        for (id, size) in edits {
            let item = create_job(id, size);
            let position = model.iter().position(|other| other.id == item.id);
            prop_assert_eq!(list.position(&item.id), position);
            prop_assert_eq!(list.get(&item.id), position.map(|position| &model[position]));
            if size < 80 {
                prop_assert_eq!(list.remove(&item.id), position.map(|position| model.remove(position)));
            } else {
                list.put(item.clone());
                match position {
                    Some(position) => model[position] = item,
                    None => model.push(item),
                }
            }
            history.push((list.clone(), model.clone()));
        }
        for (list, model) in history {
            prop_assert!(list.iter().eq(&model));
            prop_assert_eq!((list.len(), list.first(), list.last()), (model.len(), model.first(), model.last()));
        }
    }
}

#[test]
fn keyed_list_serializes_as_a_sequence_and_rejects_duplicate_ids() {
    let list = KeyedList::from([create_job("a", 1), create_job("b", 2)]);
    let json = serde_json::to_value(&list).unwrap();
    assert_eq!(json, json!([{"id": "a", "size": 1}, {"id": "b", "size": 2}]));
    assert_eq!(serde_json::from_value::<KeyedList<Job>>(json).unwrap(), list);

    let error = serde_json::from_value::<KeyedList<Job>>(json!([create_job("a", 1), create_job("a", 2)])).unwrap_err();
    assert_eq!(error.to_string(), r#"two items have the id "a""#);
}

#[test]
fn map_serializes_as_a_map_and_its_clones_are_independent() {
    let before = Map::from([(2, 'b'), (1, 'a')]);
    let mut after = before.clone();
    after.insert(2, 'c');
    assert!(after.remove(&1) && !after.remove(&1));

    assert_eq!(json!(before), json!(BTreeMap::from([(1, 'a'), (2, 'b')])));
    assert_eq!(serde_json::from_value::<Map<u8, char>>(json!({"2": "c"})).unwrap(), after);
}
