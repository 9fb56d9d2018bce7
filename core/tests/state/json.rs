//! The JSON form and the JSON schema of an update.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use superstep_core::{Edit, List, State, Update};

use crate::fixtures::{ProjectUpdate, apply_to_default, create_job, to_document};

fn get_parse_error(json: Value) -> String {
    ProjectUpdate::from_json(json).unwrap_err().to_string()
}

#[test]
fn single_item_is_read_as_a_list_of_one() {
    let project = apply_to_default(
        ProjectUpdate::from_json(json!({"notes": "a", "scores": 1, "jobs": create_job("x", 1)})).unwrap(),
    );
    assert_eq!((project.notes, project.scores.to_vec(), project.jobs.len()), (vec!["a".to_owned()], vec![1], 1));
    assert!(get_parse_error(json!({"notes": null})).starts_with("field `notes`"));
}

#[test]
fn scalar_is_not_read_as_a_struct() {
    #[derive(Clone, Default, Serialize, Deserialize)]
    struct Size {
        width: u8,
    }
    #[derive(State, Clone, Default)]
    struct Canvas {
        size: Size,
    }
    assert_eq!(CanvasUpdate::from_json(json!({"size": 5})).unwrap_err().field(), Some("size"));
}

#[test]
fn edits_are_read_in_both_json_forms() {
    let edits = json!([create_job("a", 1), {"remove": "a"}, {"type": "remove", "id": "b"}, {"type": "remove", "id": "__remove_all__"}]);
    let update = ProjectUpdate::from_json(json!({"jobs": edits})).unwrap();
    assert!(update.jobs.items().eq(&[
        Edit::Put(create_job("a", 1)),
        Edit::remove("a"),
        Edit::remove("b"),
        Edit::Clear
    ]));
}

#[test]
fn invalid_input_is_an_error_that_names_the_field() {
    assert_eq!(
        get_parse_error(json!({"Ow_ner": "a"})),
        "field `Ow_ner`: the state has no such field; did you mean `owner`?"
    );
    assert_eq!(get_parse_error(json!({"count": "1"})), r#"field `count`: invalid type: string "1", expected u64"#);
    assert_eq!(get_parse_error(json!({"jobs": [{"id": "a"}]})), "field `jobs`: missing field `size`");
    assert!(get_parse_error(json!({"tags": {"__overwrite__": {}, "a": 1}})).contains("unknown field `a`"));
    assert!(get_parse_error(json!([1])).contains("must be a JSON object"));
}

mod hex {
    use serde::{Deserialize, Deserializer, Serializer, de};

    pub(super) fn serialize<S: Serializer>(value: &u32, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&format_args!("{value:x}"))
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u32, D::Error> {
        u32::from_str_radix(&String::deserialize(deserializer)?, 16).map_err(de::Error::custom)
    }
}

#[derive(State, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Profile {
    /// The id of the user.
    #[serde(alias = "uid")]
    user_id: String,
    #[serde(with = "hex", rename = "colour")]
    color: u32,
    r#type: u8,
    #[reduce(append)]
    visits: List<u8>,
    #[serde(skip)]
    cache: u8,
}

#[test]
fn serde_attributes_are_applied() {
    let profile = Profile { user_id: "u".into(), color: 255, r#type: 1, visits: [2].into(), cache: 0 };
    let update = ProfileUpdate::from_json(json!(profile)).unwrap();
    assert_eq!(update.to_json().unwrap(), json!({"userId": "u", "colour": "ff", "type": 1, "visits": [2]}));
    assert_eq!(apply_to_default(update), profile);

    assert_eq!(to_document(&profile).get::<String>("color").unwrap().unwrap(), "ff");
    assert_eq!(Profile::load(&to_document(&profile), 0).unwrap(), profile);

    let get_parse_error = |json| ProfileUpdate::from_json(json).unwrap_err().to_string();
    assert!(get_parse_error(json!({"uid": "a", "userId": "b"})).contains("sets this field twice"));
    assert!(get_parse_error(json!({"cache": 1})).contains("transient"));
}

#[test]
fn schema_describes_the_output_of_to_json() {
    let schema = ProfileUpdate::json_schema(&mut schemars::SchemaGenerator::default()).to_value();
    assert_eq!(schema["properties"]["userId"], json!({"type": "string", "description": "The id of the user."}));

    let validator = jsonschema::validator_for(&schema).unwrap();
    assert!(validator.is_valid(&json!(Profile::update().color(1).visits([1]))));
    assert!(validator.is_valid(&json!(Profile::update().overwrite_visits([1]).visits([2]))));
    assert!(!validator.is_valid(&json!({"visits": ["a"]})));
    assert!(!validator.is_valid(&json!({"cache": 1})));
}
