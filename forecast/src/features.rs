//! Declares a model's features, each with its name beside its expression.
//!
//! Stored models refer to features by position. Add a new one at the end of its list, and never reorder,
//! remove or redefine one. Trees and networks that were trained on a shorter list ignore the new features.
//! The base model's further inputs follow its list, so a longer one moves them.

/// Defines `NAMES`, `COUNT` and `compute`, which runs the block and returns each feature's value, in order.
macro_rules! features {
    (
        fn compute($($argument:ident: $type:ty),*) { $($setup:tt)* }
        $($name:ident = $value:expr;)+
    ) => {
        pub(crate) const NAMES: &[&str] = &[$(stringify!($name)),+];
        pub(crate) const COUNT: usize = NAMES.len();

        #[inline]
        pub(crate) fn compute($($argument: $type),*) -> [f64; COUNT] {
            $($setup)*
            [$($value),+]
        }
    };
}
pub(crate) use features;

/// The position of `name` in `names`. In a constant, a name that is not there fails the build.
pub(crate) const fn position(names: &[&str], name: &str) -> usize {
    let mut index = 0;
    while !names[index].eq_ignore_ascii_case(name) {
        index += 1;
    }
    index
}

/// Trees and networks work in single precision.
pub(crate) fn to_f32<const N: usize>(values: [f64; N]) -> [f32; N] {
    std::array::from_fn(|i| values[i] as f32)
}
