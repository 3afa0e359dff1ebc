//! The parts of a self-contained report page. They serve only Gatecast's own reports.

mod plots;

pub use self::plots::{Colour, Plot, Points};

const STYLE: &str = "body{font:15px/1.5 system-ui,sans-serif;color:#181a1e;background:#fff;max-width:1100px;\
margin:2rem auto;padding:0 1rem}h1{overflow-wrap:anywhere}h2{margin:2rem 0 .2rem}p{color:#464c54;margin:.2rem 0 .8rem}\
.scroll{overflow-x:auto}table{border-collapse:collapse;font-variant-numeric:tabular-nums;width:100%}\
th,td{padding:.3rem .7rem;text-align:right;border-bottom:1px solid #e2e5e9;white-space:nowrap}\
th{white-space:normal;vertical-align:bottom}tr>:first-child{text-align:left}th[colspan]{text-align:center;border-left:8px solid #fff;background:#f2f4f6}\
.plots{display:grid;grid-template-columns:repeat(auto-fill,minmax(min(100%,420px),1fr));gap:1rem 2rem}\
figure{margin:0}figcaption{font-weight:600;overflow-wrap:anywhere}svg{width:100%;height:auto}\
.key span{margin-right:1.2rem;white-space:nowrap}.key i{display:inline-block;width:1.1em;height:.25em;\
margin-right:.4em;vertical-align:middle}\
.headlines{display:grid;grid-template-columns:repeat(auto-fit,minmax(200px,1fr));gap:1rem;margin-top:1.2rem}\
.headlines p{background:#f2f4f6;border-radius:6px;padding:.7rem 1rem;margin:0}\
.headlines b{display:block;font-size:1.6rem;color:#181a1e}";

/// `title` is plain text, and `body` is HTML.
pub fn document(title: &str, body: &str) -> String {
    let title = escape(title);
    format!(
        "<!doctype html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">\
         <meta name=\"viewport\" content=\"width=device-width,initial-scale=1\">\
         <title>{title}</title><style>{STYLE}</style></head>\n<body><h1>{title}</h1>{body}</body></html>\n"
    )
}

/// Large figures, each with the plain text that follows it.
pub fn tiles(tiles: impl IntoIterator<Item = (String, String)>) -> String {
    let tile =
        |(figure, text): (String, String)| format!("<p><b>{}</b> {}</p>", escape(&figure), escape(&text));
    format!("<div class=\"headlines\">{}</div>", tiles.into_iter().map(tile).collect::<String>())
}

/// Of plain text. The first row is the header.
pub fn table(rows: &[Vec<String>]) -> String {
    let row = |(index, cells): (usize, &Vec<String>)| {
        let tag = if index == 0 { "th" } else { "td" };
        let cells: String = cells.iter().map(|cell| format!("<{tag}>{}</{tag}>", escape(cell))).collect();
        format!("<tr>{cells}</tr>")
    };
    format!(
        "<div class=\"scroll\"><table>{}</table></div>",
        rows.iter().enumerate().map(row).collect::<String>()
    )
}

pub fn figure(caption: &str, plot: &Plot) -> String {
    format!("<figure><figcaption>{}</figcaption>{}</figure>", escape(caption), plot.svg())
}

/// Says which colour is whose.
pub fn key<'a>(entries: impl IntoIterator<Item = (&'a str, Colour)>) -> String {
    let entry = |(name, (r, g, b)): (&str, Colour)| {
        format!("<span><i style=\"background:rgb({r},{g},{b})\"></i>{}</span> ", escape(name))
    };
    format!(
        "<p class=\"key\" style=\"margin-top:1rem\">{}</p>",
        entries.into_iter().map(entry).collect::<String>()
    )
}

pub fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}
