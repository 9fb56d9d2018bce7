use superstep_core::State;

#[derive(State)]
enum NotAStruct {}
//~ ERROR a state must be a struct with named fields; wrap this type in such a struct

#[derive(State)]
struct Borrowing<'a> {
//~ ERROR a state cannot have lifetime parameters; use `String` or `Arc` instead of references
    name: &'a str,
}

#[derive(State)]
struct Reducers {
    #[reduce]
    //~ ERROR expected a reducer: write `#[reduce(append)]`, `sum`, `merge`, `by_id`, `with = your_fn` or `custom = YourReducer`
    unnamed: u8,
    #[reduce(add)]
    //~ ERROR unknown reducer: write `#[reduce(append)]`, `sum`, `merge`, `by_id`, `with = your_fn` or `custom = YourReducer`
    unknown: u8,
    #[reduce(sum, append)]
    //~ ERROR a field can have only one reducer; remove one
    two_reducers: u8,
    #[reduce(with = |a, b| *a += b)]
    //~ ERROR expected the path of a function, such as `your_module::your_fn`
    closure: u8,
    #[state(skip)]
    //~ ERROR on a field, write `transient` or `alias = "old_name"`
    option: u8,
}

#[derive(State)]
struct SerdeOnFields {
    #[serde(flatten)]
    //~ ERROR a state is stored field by field, so `#[serde(flatten)]` cannot apply; remove it
    flattened: u8,
    #[serde(skip_serializing)]
    //~ ERROR a field must be both serialized and deserialized; to exclude it from checkpoints, write `#[state(transient)]`
    one_way: u8,
    #[serde(rename(serialize = "a"))]
    //~ ERROR a state uses the same names for serialization and deserialization: write `rename = ".."`
    two_names: u8,
    #[reduce(append)]
    #[serde(with = "serde_bytes")]
    //~ ERROR this option is not supported on a field with a reducer or in a generic state; move it to a newtype
    reduced: Vec<u8>,
}

#[derive(State)]
#[serde(transparent)]
//~ ERROR a state is stored field by field, so `#[serde(transparent)]` cannot apply; move it to the type of a field
struct SerdeOnStruct {
    value: u8,
}

#[derive(State)]
#[state(migrate = upgrade)]
//~ ERROR `migrate` requires a `version` of at least 1: write `#[state(version = 1, migrate = ..)]`
struct Unversioned {}

#[derive(State)]
struct SharedName {
    title: String,
    #[state(alias = "title")]
    //~ ERROR the name `title` already belongs to the field `title`
    heading: String,
}

fn main() {}
