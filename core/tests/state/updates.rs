//! Building updates with the generated setters, and applying them.

use std::sync::{Arc, Mutex};

use superstep_core::state::{Changes, ValueError};
use superstep_core::{Edit, State, Update, state::FieldSet};

use crate::fixtures::{Project, ProjectUpdate, apply_to_default, create_job, to_document};

fn get_field_names<S: State>(fields: FieldSet) -> Vec<&'static str> {
    fields.iter().map(|index| S::FIELDS[index].name).collect()
}

#[test]
fn setters_accept_owned_borrowed_and_iterator_arguments() {
    let text = String::from("b");
    let project = apply_to_default(
        Project::update()
            .title("a")
            .title(&text)
            .owner(None)
            .owner(text.clone())
            .owner("c")
            .count("1".parse().unwrap())
            .count(2)
            .overwrite_notes(Vec::new())
            .notes(["a"])
            .notes([&text])
            .notes(vec![text.clone()])
            .notes("c d".split(' '))
            .scores([1, 2])
            .text("a")
            .text(text)
            .tags([("a", 1)])
            .flags([(1, true)])
            .jobs([("cleared", 0)])
            .jobs([Edit::Clear])
            .jobs([create_job("a", 1), create_job("b", 1)])
            .jobs([("a", 2)]),
    );
    assert_eq!((&*project.title, project.owner.as_deref(), project.count, &*project.text), ("b", Some("c"), 2, "ab"));
    assert_eq!(project.notes, ["a", "b", "b", "c", "d"]);
    assert_eq!(project.scores, [1, 2]);
    assert_eq!((project.tags["a"], project.flags[&1]), (1, Some(true)));
    assert_eq!(project.jobs.to_vec(), [create_job("a", 2), create_job("b", 1)]);
}

#[test]
fn repeated_setter_calls_accumulate() {
    let project = apply_to_default(
        Project::update().total(1).total(2).peak(9).peak(4).queue(1).queue(2).tags([("a", 1)]).tags([("b", 2)]),
    );
    assert_eq!((project.total, project.peak, project.queue, project.tags.len()), (3, 9, vec![1, 2], 2));
}

#[test]
fn overwrite_replaces_earlier_writes_and_preserves_later_writes() {
    let mut project = Project { notes: vec!["old".into()], ..Project::default() };
    project.apply(Project::update().notes(["before"]).overwrite_notes(["new"]).notes(["after"]), None).unwrap();
    assert_eq!(project.notes, ["new", "after"]);
}

#[test]
fn update_reports_its_written_fields() {
    let mut update = Project::update().owner(None).total(1).overwrite_notes(["secret"]);
    assert_eq!(format!("{update:?}"), "ProjectUpdate(owner, total, notes)");
    assert_eq!(get_field_names::<Project>(update.overwritten()), ["notes"]);
    assert_eq!(get_field_names::<Project>(Project::EXCLUSIVE), ["title", "owner", "count"]);

    update.discard(Project::EXCLUSIVE | update.overwritten());
    assert_eq!(get_field_names::<Project>(update.written()), ["total"]);
}

#[test]
fn failing_reducer_is_an_error_that_names_the_field() {
    let get_apply_error = |update| Project::default().apply(update, None).unwrap_err().to_string();
    assert_eq!(get_apply_error(Project::update().total(100).total(100)), "field `total`: 100 + 100 overflows `i8`");
    assert_eq!(
        get_apply_error(Project::update().jobs([Edit::remove("a")])),
        r#"field `jobs`: there is no item with the id "a" to remove"#
    );
}

#[test]
fn reducer_function_error_is_returned_to_the_caller() {
    #[derive(State, Clone, Default)]
    struct Form {
        #[reduce(with = require_digits)]
        pin: String,
    }
    fn require_digits(value: &mut String, input: String) -> Result<(), std::num::ParseIntError> {
        input.parse::<u32>().map(|_| *value = input)
    }

    let error = Form::default().apply(Form::update().pin("x"), None).unwrap_err();
    assert!(error.reason().is::<std::num::ParseIntError>());
}

#[test]
fn recorded_changes_are_independent_of_the_state_size() {
    let record_changes = |size: u8| {
        let fill = Project::update().notes(vec!["n"; size.into()]).jobs((0..size).map(|id| create_job(id, 0)));
        let mut changes = Changes::new();
        let step = Project::update().notes(["a"]).jobs([create_job(0, 1), create_job("new", 1)]).tags([("a", 1)]);
        apply_to_default(fill.stock((0..size).map(|key| (key, "s"))))
            .apply(step.stock([(0, "t")]), Some(&mut changes))
            .unwrap();
        changes
    };
    assert_eq!(record_changes(1), record_changes(200));
}

#[test]
fn unstorable_value_fails_only_when_it_is_stored() {
    #[derive(State, Clone, Default)]
    struct Answer {
        choice: Option<Option<u8>>,
    }

    let update = Answer::update().choice(Some(None));
    assert_eq!(apply_to_default(update.clone()).choice, Some(None));
    assert_eq!(update.encode().unwrap_err().field(), Some("choice"));
    let error = Answer::default().apply(update, Some(&mut Changes::new())).unwrap_err();
    assert!(matches!(error.reason().downcast_ref(), Some(ValueError::Inexact(_))));
}

#[test]
fn decoded_update_can_set_an_option_to_none() {
    let saved = ProjectUpdate::decode(&Project::update().owner(None).encode().unwrap()).unwrap();
    assert_eq!((saved.owner, saved.title), (Some(None), None));
}

#[test]
fn transient_fields_need_no_serde_and_are_never_stored() {
    #[derive(State, Clone, Default)]
    struct Session {
        turns: u8,
        #[state(transient)]
        #[reduce(append)]
        handles: Vec<Arc<Mutex<std::time::Instant>>>,
    }

    let update = Session::update().turns(1).handles([Arc::new(Mutex::new(std::time::Instant::now()))]);
    assert_eq!(get_field_names::<Session>(Session::TRANSIENT), ["handles"]);
    assert_eq!(
        get_field_names::<Session>(SessionUpdate::decode(&update.encode().unwrap()).unwrap().written()),
        ["turns"]
    );

    let mut session = Session::default();
    let mut changes = Changes::new();
    session.apply(update, Some(&mut changes)).unwrap();
    assert_eq!((session.handles.len(), Changes::read(changes.as_bytes()).count()), (1, 1));
    assert!(to_document(&session).fields().eq(["turns"]));

    session.reset_transient();
    assert_eq!((session.handles.len(), session.turns), (0, 1));
}

#[test]
fn state_can_be_generic_or_empty() {
    #[derive(State, Clone, Default)]
    struct Batch<T, Extra: Default = ()> {
        #[reduce(append)]
        items: Vec<T>,
        #[reduce(with = retain_first)]
        first: Option<T>,
        #[state(transient)]
        extra: Extra,
    }
    fn retain_first<T>(value: &mut Option<T>, input: Option<T>) {
        *value = value.take().or(input);
    }
    #[derive(State, Clone, Default)]
    struct Empty;

    let batch = apply_to_default(Batch::<u8>::update().items([1]).first(2).first(3));
    let batch = Batch::<u8>::load(&to_document(&batch), 0).unwrap();
    assert_eq!((batch.items, batch.first), (vec![1], Some(2)));
    assert!(to_document(&apply_to_default(Empty::update())).is_empty());
}

#[test]
fn float_sum_that_overflows_is_an_error() {
    #[derive(State, Clone, Default)]
    struct Totals {
        #[reduce(sum)]
        single: f32,
        #[reduce(sum)]
        double: f64,
    }
    let mut totals = Totals { single: f32::MAX, double: f64::MIN };
    for update in [Totals::update().single(f32::MAX), Totals::update().double(f64::MIN)] {
        assert!(totals.apply(update, None).unwrap_err().to_string().contains("overflows"));
    }
    assert_eq!((totals.single, totals.double), (f32::MAX, f64::MIN));
}
