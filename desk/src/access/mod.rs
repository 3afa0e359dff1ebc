//! Who is asking, and the one place where rows are filtered and masked for them.

mod loader;
mod provider;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use arrow_array::cast::AsArray;
use arrow_array::types::TimestampMicrosecondType;
use arrow_array::{Array, BooleanArray, RecordBatch, new_null_array};
use arrow_schema::Schema;
use arrow_select::filter::filter_record_batch;
use gatecast_jobs::clock::wall_time;
use gatecast_jobs::config::{Role, Subject};
use gatecast_jobs::lake::{Lake, Row, Snapshot, TableDef, Text};
use gatecast_jobs::tables::{Actual, Forecast, PortfolioForecast, Token};
use gatecast_jobs::tokens;
use gatecast_jobs::vintages::members;
use gatecast_jobs::{Config, Whose};
use sha2::{Digest, Sha256};

pub(crate) use self::loader::AccessLoader;
pub(crate) use self::provider::Provider;
use crate::refusal::Refusal;

/// If `ops/tokens` cannot be read for this long, all tokens are refused: one may have been revoked meanwhile.
const TOKENS_TRUSTED_FOR: Duration = Duration::from_secs(10);

/// The policy and the tokens, as last read.
#[derive(Clone)]
pub(crate) struct Access {
    pub(crate) config: Arc<Config>,
    /// Stays true if the policy is taken out of a running server's config.
    pub(crate) needs_token: bool,
    /// Why the config on disk is not the one in use.
    pub(crate) problem: Option<String>,
    /// By role. With no policy there is one, whose id is empty.
    readers: Arc<HashMap<Text, Reader>>,
    /// By hash.
    tokens: Arc<HashMap<Text, Arc<Token>>>,
    tokens_read: Instant,
}

/// A caller that has been authenticated, with its role.
#[derive(Clone)]
pub(crate) struct Reader {
    pub(crate) config: Arc<Config>,
    pub(crate) role: Arc<Role>,
    pub(crate) token: Option<Arc<Token>>,
    /// A hash of the role and the portfolios' members. Readers with equal ones get the same answers.
    pub(crate) fingerprint: Text,
}

impl Access {
    fn readers(config: &Arc<Config>, needs_token: bool) -> Arc<HashMap<Text, Reader>> {
        let roles =
            if needs_token { config.roles().to_vec() } else { vec![Arc::new(Role::without_policy())] };
        let totals: Vec<_> =
            config.portfolios().iter().map(|portfolio| (&portfolio.id, &portfolio.sites)).collect();
        let reader = |role: Arc<Role>| {
            let fingerprint =
                format!("{:x}", Sha256::digest(serde_json::json!([role, totals]).to_string())).into();
            (role.id.clone(), Reader { config: config.clone(), role, token: None, fingerprint })
        };
        Arc::new(roles.into_iter().map(reader).collect())
    }

    /// A reader who may read nothing.
    pub(crate) fn nobody(&self) -> Reader {
        Reader { config: self.config.clone(), role: Arc::default(), token: None, fingerprint: "".into() }
    }

    pub(crate) fn token(&self, secret: &str) -> Option<Arc<Token>> {
        self.tokens.get(&*tokens::hash(secret)).cloned()
    }

    pub(crate) fn token_by_id(&self, id: &str) -> Option<Arc<Token>> {
        self.tokens.values().find(|token| *token.token_id == *id).cloned()
    }

    pub(crate) fn knows_revocations(&self) -> bool {
        !self.needs_token || self.tokens_read.elapsed() <= TOKENS_TRUSTED_FOR
    }

    pub(crate) fn admit(&self, token: Option<Arc<Token>>) -> Result<Reader, Refusal> {
        if !self.needs_token {
            return Ok(self.readers.get("").cloned().unwrap_or_else(|| self.nobody()));
        }
        let token = token
            .ok_or_else(|| Refusal::unauthorized("send a valid token as `Authorization: Bearer TOKEN`"))?;
        if !self.knows_revocations() {
            return Err(Refusal::unavailable("the server cannot read its tokens, and so trusts none"));
        }
        match token.state(wall_time()) {
            "active" => {}
            state => return Err(Refusal::unauthorized(format!("the token is {state}"))),
        }
        if token.role.is_empty() {
            return Err(Refusal::forbidden(format!("no role has any of the groups of {}", token.name)));
        }
        let reader = self.readers.get(&token.role).cloned();
        let reader =
            reader.ok_or_else(|| Refusal::forbidden(format!("the token's role, {}, is gone", token.role)))?;
        Ok(Reader { token: Some(token), ..reader })
    }
}

impl Reader {
    pub(crate) fn is_granted(&self, def: &TableDef) -> bool {
        self.role.tables.contains(def.name)
    }

    /// Whether the reader gets these columns of the table. Whatever is worked out from them needs that.
    pub(crate) fn gets(&self, def: &TableDef, columns: &[&str]) -> bool {
        self.is_granted(def) && !columns.iter().any(|column| self.role.masks(def, column))
    }

    pub(crate) fn gets_every_column(&self, def: &TableDef) -> bool {
        self.is_granted(def) && !def.columns().any(|column| self.role.masks(def, column.name))
    }

    pub(crate) fn name(&self) -> &str {
        self.token.as_ref().map_or("anonymous", |token| &token.name)
    }

    pub(crate) fn check(&self, def: &TableDef) -> Result<(), Refusal> {
        if self.is_granted(def) {
            return Ok(());
        }
        Err(Refusal::forbidden(format!("the role {} may not read {}", self.role.id, def.name)))
    }

    pub(crate) fn sees_site(&self, id: &str) -> bool {
        self.role.sites.as_ref().is_none_or(|sites| sites.contains(id))
    }

    /// A portfolio is visible only if all its sites are. Otherwise subtraction would reveal the hidden ones.
    pub(crate) fn sees(&self, subject: Subject) -> bool {
        subject.site_ids().iter().all(|id| self.sees_site(id))
    }

    /// Finds a site or portfolio. A hidden one is refused exactly like one that does not exist.
    pub(crate) fn subject(&self, id: &str) -> Result<Subject<'_>, Refusal> {
        let found = self.config.subject(id).filter(|subject| self.sees(*subject));
        found.ok_or_else(|| {
            Refusal::not_found(format!("there is no site or portfolio {id:?} for this reader"))
        })
    }

    /// Like [`Self::subject`], also for one that has left the config. Its owner is no longer known,
    /// so only a role with no site filter finds it, and only if it may read past forecasts.
    pub(crate) fn past_subject<'a>(&'a self, lake: &Lake, id: &'a str) -> Result<Whose<'a>, Refusal> {
        let unknown = match self.subject(id) {
            Err(unknown) if self.role.sites.is_none() => unknown,
            listed => return listed.map(Whose::Listed),
        };
        let table =
            |whose: &Whose| if whose.is_portfolio() { PortfolioForecast::TABLE } else { Forecast::TABLE };
        Whose::find(&self.config, lake, id)?.filter(|whose| self.is_granted(table(whose))).ok_or(unknown)
    }

    /// Whether [`Self::release`] leaves every row of the table as it is.
    pub(crate) fn gets_whole(&self, def: &TableDef) -> bool {
        self.is_granted(def)
            && !self.role.filters(def)
            && !self.role.mask.iter().any(|name| def.has_column(name))
    }

    /// Drops the rows of `def` that the reader may not see, and sets its masked columns to null.
    /// `totals_table` is the one that [`members::marked_in`] names. If that is `def`, it is the version that the rows
    /// are from; otherwise it is no older.
    pub(crate) fn release(
        &self,
        def: &TableDef,
        batch: &RecordBatch,
        totals_table: Option<&Snapshot>,
    ) -> Result<RecordBatch, Refusal> {
        self.check(def)?;
        let batch = match self.role.filters(def) {
            false => batch.clone(),
            true => filter_record_batch(batch, &self.visible_rows(def, batch, totals_table))?,
        };
        let schema = batch.schema();
        let (fields, columns): (Vec<_>, Vec<_>) = (schema.fields().iter().zip(batch.columns()))
            .map(|(field, column)| match self.role.masks(def, field.name()) {
                true => {
                    ((**field).clone().with_nullable(true), new_null_array(field.data_type(), column.len()))
                }
                false => ((**field).clone(), column.clone()),
            })
            .unzip();
        Ok(RecordBatch::try_new(Arc::new(Schema::new(fields)), columns)?)
    }

    fn visible_rows(
        &self,
        def: &TableDef,
        batch: &RecordBatch,
        totals_table: Option<&Snapshot>,
    ) -> BooleanArray {
        let texts = |name| batch.column_by_name(name).map(|column| column.as_string::<i32>());
        if let Some(ids) = texts("site_id") {
            return ids.iter().map(|id| Some(id.is_some_and(|id| self.sees_site(id)))).collect();
        }
        let of_both = Role::owner_column(def).filter(|name| *name == "subject_id").and_then(texts);
        let Some(ids) = of_both.or(texts("portfolio_id")) else {
            return vec![false; batch.num_rows()].into();
        };
        // From which `produced_at` on the subject's rows are visible, if any are.
        let since = |id: &str| match self.config.subject(id).filter(|subject| self.sees(*subject))? {
            // A site can be given a former portfolio's id.
            Subject::Site(_) => {
                (of_both.is_some() && !members::was_portfolio(totals_table?, id)).then_some(i64::MIN)
            }
            // These were summed for this request, from the current members.
            Subject::Portfolio(_) if def == Actual::TABLE => Some(i64::MIN),
            // A total from before the members last changed may include a hidden site.
            Subject::Portfolio(portfolio) => {
                Some(members::since(totals_table?, portfolio)?.timestamp_micros())
            }
        };
        // In a table without such a column, a matching mark covers all the portfolio's rows.
        let produced = ["produced_at", "issued_at", "traded_at", "raised_at", "known_at"]
            .into_iter()
            .find_map(|name| batch.column_by_name(name));
        let produced = produced.map(|column| column.as_primitive::<TimestampMicrosecondType>());
        let of_portfolio = batch.column_by_name("is_portfolio").map(AsArray::as_boolean);
        let mut visible_since = HashMap::new();
        let is_visible = |(row, id): (usize, Option<&str>)| {
            let since = *visible_since.entry(id.map(Text::from)).or_insert_with(|| since(id?));
            let is_of_other_kind = |kinds: &BooleanArray| {
                kinds.value(row) == id.is_some_and(|id| self.config.site(id).is_some())
            };
            Some(since.filter(|_| !of_portfolio.is_some_and(is_of_other_kind)).is_some_and(|since| {
                produced.is_none_or(|times| since <= if times.is_null(row) { 0 } else { times.value(row) })
            }))
        };
        ids.iter().enumerate().map(is_visible).collect()
    }
}
