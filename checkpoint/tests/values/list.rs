use proptest::collection::vec;
use proptest::prelude::*;
use superstep_checkpoint::value::{List, decode, encode};

proptest! {
    #![proptest_config(crate::build_seeded_config(24))]

    #[test]
    fn list_and_earlier_clones_match_a_vec(edits in vec((0..4u8, 0..1500usize, 0..1500usize), 0..20)) {
        let mut list = List::new();
        let mut model = Vec::new();
        let mut history = Vec::new();
        for (operation, index, count) in edits {
            let index = index % model.len().max(1);
            match operation {
                0 if index < model.len() => {
                    list.set(index, count);
                    model[index] = count;
                }
                1 => {
                    for expected in model.drain(index..model.len().min(index + count)) {
                        prop_assert_eq!(list.remove(index), expected);
                    }
                }
                _ => {
                    list.append(&(0..count).collect());
                    model.extend(0..count);
                }
            }
            prop_assert_eq!(list.get(index), model.get(index));
            prop_assert_eq!(list.last(), model.last());
            prop_assert_eq!(list.is_empty(), model.is_empty());

            let mut items = list.iter();
            let mut expected = model.iter();
            while expected.len() > 0 {
                prop_assert_eq!(items.nth(count % 50), expected.nth(count % 50));
                prop_assert_eq!((items.next_back(), items.len()), (expected.next_back(), expected.len()));
            }
            prop_assert_eq!(items.next(), None);
            history.push((list.clone(), model.clone()));
        }
        for (list, model) in history {
            prop_assert!(list.iter().rev().eq(model.iter().rev()));
            prop_assert_eq!(list, model);
        }
    }
}

#[test]
fn edit_after_clone_copies_no_item() {
    struct NotClone;
    let before: List<_> = (0..100).map(|_| NotClone).collect();
    let mut after = before.clone();
    after.push(NotClone);
    after.set(0, NotClone);
    assert!((1..100).all(|index| std::ptr::eq(&before[index], &after[index])));
}

#[test]
fn list_has_the_same_encoding_as_vec() {
    let bytes = encode(&vec![1, 2]).unwrap();
    assert_eq!(encode(&List::from([1, 2])).unwrap(), bytes);
    assert_eq!(decode::<List<u8>>(&bytes).unwrap(), [1, 2]);
}
