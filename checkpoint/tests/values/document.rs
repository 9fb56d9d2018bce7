use std::collections::BTreeMap;

use proptest::prelude::*;
use serde_bytes::ByteBuf;
use serde_json::{Value, json};
use superstep_checkpoint::value::{Changes, Document, MAX_VALUE_BYTES, ValueError, decode};

fn record_changes(write: impl FnOnce(&mut Changes) -> Result<(), ValueError>) -> Changes {
    let mut changes = Changes::new();
    write(&mut changes).unwrap();
    changes
}

fn build_document(changes: Changes) -> Result<Document, ValueError> {
    let mut document = Document::default();
    document.apply(&changes.into())?;
    Ok(document)
}

fn to_json(document: &Document) -> Value {
    document.fields().map(|field| (field, decode::<Value>(&document.encoded(field).unwrap()).unwrap())).collect()
}

fn build_sample_changes() -> Changes {
    record_changes(|changes| {
        changes.set("list", &vec![1, 2])?;
        changes.append("list", &vec![3, 4])?;
        changes.push("list", &5)?;
        changes.replace("list", 1, &2000)?;
        changes.remove("list", 0)?;
        changes.set("map", &json!({"a": 1, "b": 2}))?;
        changes.merge("map", &json!({"a": [3], "c": 4}))?;
        changes.set("text", &json!("a"))?;
        changes.append("text", &json!("é"))?;
        changes.set("flag", &false)?;
        changes.set("flag", &true)
    })
}

#[test]
fn changes_are_encoded_as_messagepack_arrays() {
    let decode_change = |changes: Changes| decode::<Value>(changes.as_bytes()).unwrap();
    assert_eq!(decode_change(record_changes(|changes| changes.set("f", &7))), json!([0, "f", 7]));
    assert_eq!(decode_change(record_changes(|changes| changes.push("f", &7))), json!([1, "f", [7]]));
    assert_eq!(
        decode_change(record_changes(|changes| changes.merge("f", &json!({"k": 7})))),
        json!([2, "f", {"k": 7}])
    );
    assert_eq!(decode_change(record_changes(|changes| changes.replace("f", 300, &7))), json!([3, "f", 300, 7]));
    assert_eq!(decode_change(record_changes(|changes| changes.remove("f", 300))), json!([4, "f", 300]));
}

#[test]
fn changes_apply_in_order_and_write_all_rebuilds_the_document() {
    let document = build_document(build_sample_changes()).unwrap();
    let expected = json!({"list": [2000, 3, 4, 5], "map": {"a": [3], "b": 2, "c": 4}, "text": "aé", "flag": true});
    assert_eq!(to_json(&document), expected);

    let mut snapshot = Changes::new();
    document.write_all(&mut snapshot);
    assert_eq!(to_json(&build_document(snapshot).unwrap()), expected);
}

#[test]
fn clone_is_unaffected_by_later_changes() {
    let first = build_document(record_changes(|changes| changes.set("list", &vec![1]))).unwrap();
    let clone_and_push = |document: &Document, item: u8| {
        let mut document = document.clone();
        document.apply(&record_changes(|changes| changes.push("list", &item)).into()).unwrap();
        document
    };
    let second = clone_and_push(&first, 2);
    let sibling = clone_and_push(&first, 3);
    let third = clone_and_push(&second, 4);
    let lists = [first, second, sibling, third].map(|document| to_json(&document)["list"].take());
    assert_eq!(json!(lists), json!([[1], [1, 2], [1, 3], [1, 2, 4]]));
}

#[test]
fn size_excludes_replaced_and_removed_items() {
    let measure_size = |iteration_count| {
        let changes = record_changes(|changes| {
            changes.set("map", &BTreeMap::from([(1, 0)]))?;
            changes.set("list", &vec![0])?;
            (0..iteration_count).try_for_each(|iteration| {
                changes.merge("map", &BTreeMap::from([(1, iteration)]))?;
                changes.push("list", &iteration)?;
                changes.replace("list", 0, &"long".repeat(9))?;
                changes.remove("list", 0)
            })
        });
        build_document(changes).unwrap().size()
    };
    assert_eq!(measure_size(1), measure_size(100));
}

#[test]
fn rejected_write_leaves_changes_unmodified() {
    let mut changes = build_sample_changes();
    assert!(changes.set("f", &(1, Some(()))).is_err());
    assert!(changes.append("f", &1).is_err());
    assert!(changes.merge("f", &vec![1]).is_err());
    assert_eq!(changes, build_sample_changes());
}

#[test]
fn mismatched_change_is_reported_as_damage_with_the_field_name() {
    type Write = fn(&mut Changes) -> Result<(), ValueError>;
    let mismatched_changes: [(&str, Write); 6] = [
        ("unset", |changes| changes.push("unset", &1)),
        ("flag", |changes| changes.push("flag", &1)),
        ("text", |changes| changes.push("text", &1)),
        ("list", |changes| changes.merge("list", &json!({}))),
        ("list", |changes| changes.remove("list", 4)),
        ("list", |changes| changes.replace("list", 4, &1)),
    ];
    for (field, write) in mismatched_changes {
        let mut changes = build_sample_changes();
        write(&mut changes).unwrap();
        assert!(matches!(build_document(changes), Err(ValueError::Damaged(detail)) if detail.contains(field)));
    }
}

#[test]
fn list_appended_beyond_the_size_limit_still_loads() {
    const ITEM_BYTES: usize = 1 << 20;
    let mut document = build_document(record_changes(|changes| changes.set("files", &Vec::<u8>::new()))).unwrap();
    let append = record_changes(|changes| changes.push("files", &ByteBuf::from(vec![7; ITEM_BYTES]))).into();
    let item_count = MAX_VALUE_BYTES / ITEM_BYTES + 1;
    for _ in 0..item_count {
        document.apply(&append).unwrap();
    }

    let mut snapshot = Changes::new();
    document.write_all(&mut snapshot);
    assert_eq!(build_document(snapshot).unwrap().get::<Vec<ByteBuf>>("files").unwrap().unwrap().len(), item_count);
}

proptest! {
    #![proptest_config(crate::build_seeded_config(2048))]

    #[test]
    fn corrupted_byte_yields_an_error_or_a_valid_document(index: usize, byte: u8) {
        let mut bytes = build_sample_changes().as_bytes().to_vec();
        let index = index % bytes.len();
        bytes[index] = byte;
        let mut document = Document::default();
        if document.apply(&bytes.into()).is_ok() {
            let mut snapshot = Changes::new();
            document.write_all(&mut snapshot);
            prop_assert!(build_document(snapshot).unwrap().fields().eq(document.fields()));
        }
    }
}
