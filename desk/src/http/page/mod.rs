//! The page's files, and what it draws.
//!
//! What a role gets is decided here, and never in the browser. Rows pass its filter and masks as in the API. Whatever
//! is worked out from rows is left out unless the role gets all that it comes from, and [`view::View::shown`] tells the
//! page what that is, so that it never takes a masked value for a missing one.

mod attention;
mod fleet;
mod record;
mod subject;
mod view;

pub(super) use self::fleet::fleet;
pub(super) use self::record::{explain, record};
pub(super) use self::subject::subject;
use super::{Answer, Call, with_type};
use crate::refusal::Refusal;

macro_rules! assets {
    ($($name:literal)+) => { &[$(($name, include_str!(concat!("../../../page/", $name))),)+] };
}

const ASSETS: &[(&str, &str)] = assets!(
    "index.html" "icon.svg" "desk.css" "main.js" "state.js" "session.js" "dom.js" "words.js" "banners.js" "fleet.js"
    "subject.js" "periods.js" "chart.js" "notices.js" "record.js" "forms.js"
);

pub(super) async fn asset(call: Call) -> Answer {
    let wanted = call.path.get("name").map_or("index.html", String::as_str);
    let (name, text) = ASSETS
        .iter()
        .copied()
        .find(|(name, _)| *name == wanted)
        .ok_or_else(|| Refusal::not_found("the page has no such file"))?;
    let media_type = match name.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    Ok(with_type(media_type, text))
}
