//! Applying updates, replaying changes and loading a document all produce the same state.

use proptest::collection::vec;
use proptest::prelude::*;
use superstep_core::state::Changes;
use superstep_core::{Edit, State, Update};

use crate::fixtures::{Job, Project, ProjectUpdate, create_job, create_proptest_config, to_document};

fn create_edit(a: u8, b: u8) -> Edit<Job> {
    match b % 16 {
        0 => Edit::Clear,
        1..=3 => Edit::remove((a % 4).to_string()),
        _ => Edit::Put(create_job(a % 4, b)),
    }
}

fn add_write(update: ProjectUpdate, (setter, a, b): (u8, u8, u8)) -> ProjectUpdate {
    let key = a % 4;
    let text = format!("é\0{b}");
    match setter {
        0 => update.title(text),
        1 => update.owner((a > 127).then_some(text)),
        2 => update.count(u64::MAX - u64::from(a)),
        3 => update.total(a.cast_signed()),
        4 => update.notes(vec![text; key.into()]),
        5 => update.scores(0..u64::from(a % 40)),
        6 => update.text(text),
        7 => update.tags([(key.to_string(), usize::from(b))]),
        8 => update.flags([(-i32::from(key), (b > 99).then_some(b > 199))]),
        9 => update.stock([(key, text)]),
        10 => update.peak(a.into()),
        11 => update.queue(a),
        12 => update.overwrite_notes([text]),
        13 => update.overwrite_tags([("reset", 0)]),
        14 => update.overwrite_jobs([create_job(key, b)]),
        15 => update.overwrite_total(0),
        16..=18 => update.queued_jobs([create_edit(a, b)]),
        _ => update.jobs([create_edit(a, b)]),
    }
}

fn generate_update() -> impl Strategy<Value = ProjectUpdate> {
    vec((0..24u8, any::<u8>(), any::<u8>()), 0..6)
        .prop_map(|writes| writes.into_iter().fold(Project::update(), add_write))
}

fn try_apply(state: &Project, update: ProjectUpdate) -> Option<Project> {
    let mut state = state.clone();
    state.apply(update, None).ok().map(|()| state)
}

proptest! {
    #![proptest_config(create_proptest_config())]

    #[test]
    fn applied_loaded_and_replayed_states_are_equal(updates in vec(generate_update(), 1..30)) {
        let mut in_memory = Project::default();
        let mut replayed_state = Project::default();
        let mut document = to_document(&in_memory);
        for update in updates {
            let Some(expected) = try_apply(&in_memory, update.clone()) else { continue };
            let replayable = update.queue.inputs().is_empty();
            let mut changes = Changes::new();
            in_memory.apply(update, Some(&mut changes)).unwrap();
            prop_assert_eq!(&in_memory, &expected);

            prop_assert_eq!(replayed_state.replay(changes.as_bytes()), replayable);
            document.apply(&changes.into()).unwrap();
            let loaded = Project::load(&document, 0).unwrap();
            prop_assert_eq!(&loaded, &in_memory);
            prop_assert!(Project::matches(&document, 0));
            if !replayable {
                replayed_state = loaded;
            }
            prop_assert_eq!(&replayed_state, &in_memory);
        }
        prop_assert_eq!(Project::load(&to_document(&in_memory), 0).unwrap(), in_memory);
    }

    #[test]
    fn undo_restores_the_state_even_after_a_failed_update(updates in vec(generate_update(), 1..30)) {
        let mut base = Project::default();
        for update in updates {
            let mut scratch = base.clone();
            let next = scratch.apply(update.clone(), None).ok().map(|()| scratch.clone());
            scratch.undo(&base, &update);
            prop_assert_eq!(&scratch, &base);
            base = next.unwrap_or(base);
        }
    }

    #[test]
    fn update_round_trips_through_storage_and_json(first in generate_update(), update in generate_update()) {
        let base = try_apply(&Project::default(), first).unwrap_or_default();
        let decoded = ProjectUpdate::decode(&update.encode().unwrap()).unwrap();
        let from_json: ProjectUpdate = serde_json::from_str(&serde_json::to_string(&update).unwrap()).unwrap();
        for copy in [decoded, from_json] {
            prop_assert_eq!((copy.written(), copy.overwritten()), (update.written(), update.overwritten()));
            prop_assert_eq!(try_apply(&base, copy), try_apply(&base, update.clone()));
        }
    }

    #[test]
    fn corrupt_changes_never_panic_and_replay_agrees_with_load(update in generate_update(), offset: usize, byte: u8) {
        let base = try_apply(&Project::default(), Project::update().jobs([("0", 0), ("1", 1)]).queued_jobs([("0", 0)])).unwrap();
        let mut changes = Changes::new();
        prop_assume!(base.clone().apply(update.count(1), Some(&mut changes)).is_ok());
        let mut bytes = changes.as_bytes().to_vec();
        let offset = offset % bytes.len();
        bytes[offset] = byte;

        let _ = ProjectUpdate::decode(&bytes);
        let mut replayed_state = base.clone();
        let mut document = to_document(&base);
        let replayed = replayed_state.replay(&bytes);
        if document.apply(&bytes.into()).is_ok() && let Ok(loaded) = Project::load(&document, 0) && replayed {
            prop_assert_eq!(replayed_state, loaded);
        }
    }
}
