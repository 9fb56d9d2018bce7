//! The built-in reducers.

mod append;
mod by_id;
mod merge;
mod sum;

pub use append::Append;
pub use by_id::ById;
pub use merge::Merge;
pub use sum::Sum;
