//! The files that Delta Sharing hands out, and the signed links to them. The routes are in `http::sharing`.

mod files;
mod hints;

pub(crate) use self::files::{Link, SharedFiles};
pub(crate) use self::hints::Hints;
