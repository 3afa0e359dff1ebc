//! Reloads the config file, its sheets and `ops/tokens` when they change, so that neither needs a restart.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use gatecast_jobs::audit::{self, Event};
use gatecast_jobs::clock::Clock;
use gatecast_jobs::config::ConfigWatcher;
use gatecast_jobs::lake::{Lake, LakeError, Row};
use gatecast_jobs::tables::Token;
use gatecast_jobs::{Config, Error, Job, tokens};
use tokio::sync::watch;

use super::Access;
use crate::polling::TablePoller;

/// A revocation is promised to hold within two seconds.
const BUCKET_INTERVAL: Duration = Duration::from_millis(1200);

pub(crate) struct AccessLoader {
    lake: Lake,
    access: watch::Sender<Access>,
    tokens: TablePoller,
    /// Roles pick sites by attributes, so a sheet is part of the policy.
    files: ConfigWatcher,
}

impl AccessLoader {
    pub(crate) fn start(path: &Path, config: Arc<Config>, lake: Lake) -> Result<Self, Error> {
        audit::record_policy(&Job::new(&config, &lake, Clock::LIVE))?;
        let needs_token = !config.roles().is_empty();
        let readers = Access::readers(&config, needs_token);
        let access = Access {
            config,
            needs_token,
            problem: None,
            readers,
            tokens: Arc::default(),
            tokens_read: Instant::now(),
        };
        let (access, tokens) =
            (watch::Sender::new(access), TablePoller::new(Token::TABLE, &lake, BUCKET_INTERVAL));
        let files = ConfigWatcher::new(path, &access.borrow().config);
        let mut loader = Self { lake, access, tokens, files };
        loader.read_tokens()?;
        Ok(loader)
    }

    pub(crate) fn subscribe(&self) -> watch::Receiver<Access> {
        self.access.subscribe()
    }

    pub(crate) fn poll(&mut self) {
        if let Err(error) = self.read_tokens() {
            tracing::debug!("{error}");
        }
        self.reload_if_changed();
    }

    fn read_tokens(&mut self) -> Result<(), LakeError> {
        if !self.tokens.is_due() {
            return Ok(());
        }
        let (started, access) = (Instant::now(), &self.access);
        self.tokens.on_change(|lake| {
            let by_hash =
                tokens::list(lake)?.into_iter().map(|token| (token.sha256.clone(), Arc::new(token)));
            let tokens = Arc::new(by_hash.collect());
            access.send_modify(|access| access.tokens = tokens);
            Ok::<_, LakeError>(())
        })?;
        access.send_modify(|access| access.tokens_read = started);
        Ok(())
    }

    fn reload_if_changed(&mut self) {
        let Access { config: old, needs_token, .. } = self.access.borrow().clone();
        let Some(loaded) = self.files.poll(&old) else { return };
        let recorded = match loaded.map(Arc::new) {
            Ok(config) => {
                if config.serve() != old.serve() {
                    tracing::warn!("a change to [serve] needs a restart");
                }
                let needs_token = needs_token || !config.roles().is_empty();
                let readers = Access::readers(&config, needs_token);
                self.access.send_modify(|access| {
                    *access = Access {
                        config: config.clone(),
                        needs_token,
                        problem: None,
                        readers,
                        ..access.clone()
                    };
                });
                tracing::info!("the config was read again");
                audit::record_policy(&Job::new(&config, &self.lake, Clock::LIVE))
            }
            Err(reason) => {
                let problem = format!("the config has changed, and the old one stays in use: {reason}");
                tracing::error!("{problem}");
                self.access.send_modify(|access| access.problem = Some(problem));
                let event = Event::command("policy", &self.files.path().to_string_lossy(), "refused");
                audit::record(
                    &Job::new(&old, &self.lake, Clock::LIVE),
                    event.because("the config is not valid"),
                )
            }
        };
        if let Err(error) = recorded {
            tracing::error!("the policy's change is not yet in the audit: {error}");
            self.files.read_again();
        }
    }
}
