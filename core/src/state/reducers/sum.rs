//! The `sum` reducer.

use std::time::Duration;

use superstep_checkpoint::BoxError;

use crate::state::Reducer;

/// The reducer of `#[reduce(sum)]`. It adds to a number or a `Duration`. Overflow is an error.
#[derive(Clone, Copy, Debug)]
pub struct Sum;

macro_rules! impl_sum {
    ($add:expr; $($number:ty),*) => {$(
        #[diagnostic::do_not_recommend]
        impl Reducer<$number> for Sum {
            type Input = $number;

            const IS_REPLAY_SAFE: bool = true;

            #[inline]
            fn reduce(value: &mut $number, input: $number) -> Result<(), BoxError> {
                let add: fn($number, $number) -> Option<$number> = $add;
                *value = add(*value, input)
                    .ok_or_else(|| format!("{value:?} + {input:?} overflows `{}`", stringify!($number)))?;
                Ok(())
            }

            fn combine(first: &mut $number, next: $number) -> Option<$number> {
                // Inputs whose sum overflows stay separate: reducing them one after the other may still succeed.
                match Self::reduce(first, next) {
                    Ok(()) => None,
                    Err(_) => Some(next),
                }
            }
        }
    )*};
}

impl_sum!(|a, b| a.checked_add(b); u8, u16, u32, u64, u128, usize, i8, i16, i32, i64, i128, isize, Duration);
// A result that is not finite is an overflow only if both operands are finite.
impl_sum!(|a, b| Some(a + b).filter(|sum| sum.is_finite() || !a.is_finite() || !b.is_finite()); f32, f64);
