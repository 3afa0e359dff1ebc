//! OpenLineage run events. They are made after a job's last commit, and sent from threads of their own.

use std::io::Write;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::time::{Duration, Instant};

use gatecast_lake::TableDef;
use serde_json::{Map, Value, json};

use super::{Flow, flows};
use crate::job::{Job, Report};
use crate::{Config, tables};

const PRODUCER: &str = concat!("urn:gatecast:", env!("CARGO_PKG_VERSION"));
const SPEC: &str = "https://openlineage.io/spec";
const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);
/// How long a process that is done waits for its events to leave.
const PARTING_WAIT: Duration = Duration::from_secs(1);
const JOBS_QUEUED: usize = 16;

type Failure = Box<dyn std::error::Error>;

/// Sends events to the config's `[lineage]` file and URL. Whatever becomes of them, no job fails.
#[derive(Default)]
pub struct Emitter {
    queues: Vec<SyncSender<Vec<String>>>,
    /// One channel for each sending thread, which disconnects when the thread ends.
    endings: Vec<Receiver<()>>,
}

impl Emitter {
    pub fn new(config: &Config) -> Self {
        let (mut emitter, settings) = (Self::default(), config.lineage.clone());
        if let Some(path) = settings.file {
            emitter.add(path.display().to_string(), move |events| {
                let lines = events.join("\n") + "\n";
                Ok(std::fs::File::options()
                    .append(true)
                    .create(true)
                    .open(&path)?
                    .write_all(lines.as_bytes())?)
            });
        }
        if let Some(url) = settings.url {
            let agent = ureq::Agent::config_builder()
                .timeout_global(Some(REQUEST_TIMEOUT))
                .max_redirects(0)
                .build()
                .new_agent();
            emitter.add("lineage.url".into(), move |events| {
                let key = |name| std::env::var(name).map_err(|_| format!("the variable {name} is not set"));
                let key = settings.api_key_env.as_ref().map(key).transpose()?;
                for event in events {
                    let mut request = agent.post(&url).content_type("application/json");
                    if let Some(key) = &key {
                        request = request.header("Authorization", format!("Bearer {key}"));
                    }
                    request.send(event)?.body_mut().read_to_vec()?;
                }
                Ok(())
            });
        }
        emitter
    }

    fn add(&mut self, name: String, send: impl Fn(&[String]) -> Result<(), Failure> + Send + 'static) {
        let ((queue, jobs), (running, ending)) =
            (mpsc::sync_channel::<Vec<String>>(JOBS_QUEUED), mpsc::channel());
        std::thread::spawn(move || {
            let _running = running;
            for error in jobs.iter().filter_map(|events| send(&events).err()) {
                tracing::warn!("lineage events did not reach {name}: {error}");
            }
        });
        self.queues.push(queue);
        self.endings.push(ending);
    }

    /// Queues a start and an end for each of the job's steps that wrote rows or failed.
    pub fn emit(&self, job: &Job) {
        if self.queues.is_empty() {
            return;
        }
        let report = job.outcome();
        let events: Vec<_> = flows().into_iter().flat_map(|flow| events(job, &report, flow)).collect();
        if !events.is_empty()
            && self.queues.iter().filter(|queue| queue.try_send(events.clone()).is_err()).count() > 0
        {
            tracing::warn!("lineage events were dropped, since earlier ones have yet to leave");
        }
    }
}

impl Drop for Emitter {
    fn drop(&mut self) {
        self.queues.clear();
        let deadline = Instant::now() + PARTING_WAIT;
        for ending in &self.endings {
            if ending.recv_timeout(deadline.saturating_duration_since(Instant::now()))
                == Err(mpsc::RecvTimeoutError::Timeout)
            {
                tracing::warn!("lineage events had not all left after {PARTING_WAIT:?}, and are dropped");
            }
        }
    }
}

fn events(job: &Job, report: &Report, flow: &Flow) -> Vec<String> {
    let written: Vec<_> =
        flow.outputs.iter().filter_map(|def| Some((*def, *report.rows_written.get(def.name)?))).collect();
    let has_failed = report.steps_failed.contains(flow.name);
    if written.is_empty() && !has_failed {
        return Vec::new();
    }
    let job_namespace = job.config.lineage.namespace.as_deref().unwrap_or("gatecast");
    let inputs: Vec<_> = flow.inputs.iter().map(|def| dataset(job, def)).collect();
    let outputs: Vec<_> = written.iter().map(|(def, rows)| output(job, flow, def, *rows)).collect();
    let run = json!({"runId": uuid::Uuid::new_v4().to_string(), "facets": {"gatecast_run": {
        "_producer": PRODUCER,
        "_schemaURL": format!("{SPEC}/2-0-2/OpenLineage.json#/$defs/RunFacet"),
        "run_id": job.id,
        "replayed": job.clock.is_replayed(),
    }}});
    let event = |kind: &str, time, outputs: &[Value]| {
        json!({
            "eventType": kind,
            "eventTime": time,
            "producer": PRODUCER,
            "schemaURL": format!("{SPEC}/2-0-2/OpenLineage.json#/$defs/RunEvent"),
            "job": {"namespace": job_namespace, "name": flow.name},
            "run": run,
            "inputs": inputs,
            "outputs": outputs,
        })
        .to_string()
    };
    vec![
        event("START", job.started_at, &[]),
        event(if has_failed { "FAIL" } else { "COMPLETE" }, job.clock.now(), &outputs),
    ]
}

/// Named as OpenLineage names files and objects, so that other engines' events meet ours.
fn dataset(job: &Job, def: &TableDef) -> Value {
    let url = job.lake.url_of(def);
    match url.to_file_path().ok().filter(|_| url.scheme() == "file") {
        Some(path) => json!({"namespace": "file", "name": path.to_string_lossy()}),
        None => {
            json!({"namespace": url[..url::Position::BeforePath], "name": url.path().trim_start_matches('/')})
        }
    }
}

fn facet(version: &str, name: &str, key: &str, value: Value) -> Value {
    json!({"_producer": PRODUCER, "_schemaURL": format!("{SPEC}/facets/{version}/{name}.json#/$defs/{name}"), key: value})
}

fn output(job: &Job, flow: &Flow, def: &TableDef, rows: usize) -> Value {
    let fields =
        def.columns().map(|c| json!({"name": c.name, "type": c.type_name(), "description": c.comment()}));
    let input_field = |source: super::Source| {
        let mut field = dataset(job, tables::named(source.table).ok()?);
        field["field"] = source.column?.into();
        Some(field)
    };
    let lineage = def.columns().map(|column| {
        let fields: Vec<_> = flow.sources(column.name).into_iter().filter_map(input_field).collect();
        (column.name.to_owned(), json!({"inputFields": fields}))
    });
    let mut output = dataset(job, def);
    output["facets"] = json!({
        "schema": facet("1-2-0", "SchemaDatasetFacet", "fields", fields.collect()),
        "columnLineage": facet("1-2-0", "ColumnLineageDatasetFacet", "fields", lineage.collect::<Map<_, _>>().into()),
    });
    output["outputFacets"] = json!({"outputStatistics": facet("1-0-2", "OutputStatisticsOutputDatasetFacet", "rowCount", rows.into())});
    output
}
