//! Writing `ops/audit`.

use gatecast_lake::{Lane, Region, Row, Text, Time, digest_mark};
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::clock::wall_time;
use crate::job::Job;
use crate::tables::Audit;

const POLICY: &str = "gatecast.policy";

/// A row of `ops/audit`. A server's journal holds these as JSON, so a new field must be optional.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Event {
    pub at: Time,
    pub actor: Text,
    pub token_id: Option<Text>,
    pub role: Option<Text>,
    pub client: Option<Text>,
    pub action: Text,
    pub object: Text,
    pub outcome: Text,
    pub status: Option<i32>,
    pub detail: Option<Text>,
}

impl Event {
    pub fn new(actor: Text, action: &str, object: &str, outcome: &str) -> Self {
        let (action, object, outcome) = (action.into(), without_secrets(object), outcome.into());
        Self {
            at: wall_time(),
            actor,
            token_id: None,
            role: None,
            client: None,
            action,
            object,
            outcome,
            status: None,
            detail: None,
        }
    }

    /// Something that this process's user did.
    pub fn command(action: &str, object: &str, outcome: &str) -> Self {
        let user = ["SUDO_USER", "USER", "LOGNAME"].into_iter().find_map(|name| std::env::var(name).ok());
        Self::new(user.as_deref().unwrap_or("unknown").into(), action, object, outcome)
    }

    #[must_use]
    pub fn because(self, detail: &str) -> Self {
        Self { detail: Some(without_secrets(detail)), ..self }
    }
}

/// People paste tokens into URLs and arguments. Tokens and link signatures are 64 hex digits, and no id is as long.
fn without_secrets(text: &str) -> Text {
    const SHORTEST_SECRET: usize = 48;
    let letters: Vec<char> = text.chars().collect();
    let runs = letters.chunk_by(|a, b| a.is_ascii_hexdigit() && b.is_ascii_hexdigit());
    runs.map(|run| if run.len() < SHORTEST_SECRET { run.iter().collect() } else { "[secret]".to_owned() })
        .collect::<String>()
        .into()
}

pub fn record(job: &Job, event: Event) -> Result<()> {
    land(job, &[event], None)
}

/// Records the events of a journal's segment, unless that or a later one of the journal has landed.
pub fn record_segment(job: &Job, journal: &str, segment: i64, events: &[Event]) -> Result<()> {
    land(
        job,
        events,
        Some((&format!("gatecast.journal.{journal}"), segment, |landed, segment| landed >= Some(segment))),
    )
}

/// Records the config's policy, unless it is the one that was last recorded.
pub fn record_policy(job: &Job) -> Result<()> {
    let policy = serde_json::json!(job.config.roles()).to_string();
    let digest = match job.config.roles() {
        [] => 0,
        _ => digest_mark(&policy),
    };
    let roles: Vec<_> = job.config.roles().iter().map(|role| &*role.id).collect();
    let event = Event::command("policy", &roles.join(", "), "ok").because(&policy);
    land(job, &[event], Some((POLICY, digest, |landed, digest| landed.unwrap_or(0) == digest)))
}

/// A mark's name, its new value, and whether its stored value shows that the events have landed.
type Once<'a> = (&'a str, i64, fn(Option<i64>, i64) -> bool);

fn land(job: &Job, events: &[Event], once: Option<Once>) -> Result<()> {
    let row = |event: &Event| {
        let Event { at, actor, token_id, role, client, action, object, outcome, status, detail } =
            event.clone();
        Audit { at, actor, token_id, role, client, action, object, outcome, status, detail }
    };
    let rows: Vec<_> = events.iter().map(row).collect();
    job.retrying(|| {
        let table = job.lake.current(Audit::TABLE)?;
        let mut write = table.write(job.lake, Lane::Jobs)?;
        if let Some((name, value, has_landed)) = once {
            if has_landed(table.mark(name), value) {
                return Ok(());
            }
            write.mark(name, value);
        }
        // Replacing nothing appends, and merges the small files.
        write.replace(&Region::default(), &rows)?;
        Ok(write.commit()?)
    })?;
    job.lake.checkpoint_where_due();
    Ok(())
}
