use superstep_core::State;

#[derive(State, Clone, Default)]
struct WrongReducer {
    #[reduce(sum)]
    done: bool,
    //~ ERROR[E0277] `{*}Sum` cannot reduce a field of type `bool`
    //~ LABEL the reducer does not support this type
    //~ NOTE `append` takes a `Vec`, `List` or `String`; `sum` a number or `Duration`; `merge` a `HashMap`, `BTreeMap` or `Map`; `by_id` a `KeyedList` or a `Vec` of `Keyed` items
    //~ NOTE for any other type write `#[reduce(with = your_fn)]`, with `fn your_fn(value: &mut T, input: T)`
}

#[derive(State, Clone, Default)]
struct NotStorable {
    start_time: Option<std::time::Instant>,
    //~ ERROR[E0277] `{*}Instant>` cannot be stored in a checkpoint
    //~ LABEL not `Serialize` and `Deserialize`
    //~ NOTE derive both traits for the type, or exclude the field from checkpoints with `#[state(transient)]`
}

#[derive(State, Clone, Default)]
struct ReturnsItsResult {
    #[reduce(with = add)]
    //~ ERROR[E0277] this function returns `u8`
    //~ LABEL expected `()`, or `Result<(), E>` where `E` is an error type
    //~ NOTE change the value in place, through the `&mut` parameter
    total: u8,
}

fn add(value: &mut u8, input: u8) -> u8 {
    *value + input
}

#[derive(State, Clone, Default)]
struct Ticket {
    #[reduce(append)]
    notes: Vec<String>,
}

fn require_state<S: State>() {}

fn main() {
    require_state::<String>();
    //~ ERROR[E0277] `String` is not a graph's state
    //~ LABEL not a state
    //~ NOTE put `#[derive(State, Clone, Default)]` on a struct with named fields
    let _ = Ticket::update().notes("one");
    //~ ERROR[E0277] `&str` cannot be added to a `Vec<String>`
    //~ NOTE pass an array, a `Vec` or an iterator; for one item, write `[item]`
}
