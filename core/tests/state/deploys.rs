//! Loading a stored state with a different version of the state struct.

use superstep_core::state::{Document, ValueError};
use superstep_core::{State, Update};

use crate::fixtures::to_document;

#[derive(State, Clone, Default)]
struct Old {
    name: String,
    dollars: u32,
}

fn create_old_document() -> Document {
    to_document(&Old { name: "tea".into(), dollars: 3 })
}

#[test]
fn added_field_has_its_default() {
    #[derive(State, Clone)]
    struct New {
        name: String,
        dollars: u32,
        retries: u8,
        #[serde(default = "default_days")]
        days: u8,
    }
    impl Default for New {
        fn default() -> Self {
            Self { name: String::new(), dollars: 0, retries: 5, days: 0 }
        }
    }
    fn default_days() -> u8 {
        7
    }

    let new = New::load(&create_old_document(), 0).unwrap();
    assert_eq!((&*new.name, new.dollars, new.retries, new.days), ("tea", 3, 5, 7));
    assert!(!New::matches(&create_old_document(), 0));
    assert!(New::matches(&to_document(&new), 0));
}

#[test]
fn renamed_field_is_read_by_its_old_name() {
    #[derive(State, Clone, Debug, Default)]
    struct New {
        #[state(alias = "name")]
        title: String,
        #[serde(rename = "dollars")]
        price: u32,
    }

    let new = New::load(&create_old_document(), 0).unwrap();
    assert_eq!((&*new.title, new.price), ("tea", 3));
    assert!(!New::matches(&create_old_document(), 0));

    let saved = Old::update().name("milk").encode().unwrap();
    assert_eq!(NewUpdate::decode(&saved).unwrap().title.as_deref(), Some("milk"));

    let mut both = create_old_document();
    both.set("title", &"milk".to_owned()).unwrap();
    assert!(New::load(&both, 0).unwrap_err().to_string().contains("both `name` and `title`"));
}

#[test]
fn changed_field_type_is_an_error_that_names_the_field() {
    #[derive(State, Clone, Debug, Default)]
    struct New {
        name: u64,
        dollars: u32,
    }

    let error = New::load(&create_old_document(), 0).unwrap_err();
    assert_eq!(error.field(), Some("name"));
    assert!(error.to_string().contains("it is a string") && error.to_string().contains("migrate"), "{error}");
}

#[test]
fn removed_field_is_an_error_unless_it_is_retired() {
    #[derive(State, Clone, Debug, Default)]
    struct FieldRemoved {
        name: String,
    }
    #[derive(State, Clone, Default)]
    #[state(retired = "dollars")]
    struct New {
        name: String,
    }

    let saved = Old::update().dollars(4).encode().unwrap();
    assert!(
        FieldRemoved::load(&create_old_document(), 0)
            .unwrap_err()
            .to_string()
            .contains(r#"#[state(retired = "dollars")]"#)
    );
    assert_eq!(FieldRemovedUpdate::decode(&saved).unwrap_err().field(), Some("dollars"));

    assert_eq!(New::load(&create_old_document(), 0).unwrap().name, "tea");
    assert!(!New::matches(&create_old_document(), 0));
    assert!(NewUpdate::decode(&saved).unwrap().written().is_empty());
}

#[derive(State, Clone, Debug, Default)]
#[state(version = 2, migrate = to_cents)]
struct Migrated {
    name: String,
    cents: u32,
}

fn to_cents(_stored_version: u32, document: &mut Document) -> Result<(), ValueError> {
    document.rename("dollars", "cents");
    let dollars: u32 = document.get("cents")?.unwrap_or_default();
    document.set("cents", &(dollars * 100))
}

#[test]
fn migration_runs_only_for_an_older_version() {
    let migrated = Migrated::load(&create_old_document(), 0).unwrap();
    assert_eq!(migrated.cents, 300);
    assert_eq!(Migrated::load(&to_document(&migrated), 2).unwrap().cents, 300);
    assert!(!Migrated::matches(&to_document(&migrated), 1));
}

#[test]
fn newer_version_and_failed_migration_are_errors() {
    assert!(Migrated::load(&create_old_document(), 3).unwrap_err().to_string().contains("stored as version 3"));

    let mut invalid = create_old_document();
    invalid.set("dollars", &"three".to_owned()).unwrap();
    assert!(
        Migrated::load(&invalid, 1).unwrap_err().to_string().starts_with("migrating the state from version 1 to 2")
    );
}
