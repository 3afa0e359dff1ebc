//! Access tokens. The lake holds only their hashes.

use std::collections::HashMap;

use gatecast_lake::{Filter, Lake, LakeError, Lane, Region, Span, Text, Time};
use sha2::{Digest, Sha256};
use uuid::Uuid;

use crate::Result;
use crate::clock::wall_time;
use crate::error::MAX_NAME_CHARS;
pub use crate::error::TokenError;
use crate::governance::audit::{self, Event};
use crate::job::Job;
use crate::tables::{Audit, Token};

/// A fixed prefix lets secret scanners recognise a leaked token.
const PREFIX: &str = "gatecast_";
const REVOKE: &str = "token_revoke";

/// A token is random and long, so a plain hash cannot be searched.
pub fn hash(secret: &str) -> String {
    format!("{:x}", Sha256::digest(secret))
}

impl Token {
    /// Stands for a token of the identity provider, which is not stored.
    #[doc(hidden)]
    pub fn of_provider(subject: &str, name: Text, role: Text, expires_at: Time) -> Self {
        let (token_id, expires_at) = (format!("oidc:{subject}").into(), Some(expires_at));
        Self {
            token_id,
            name,
            role,
            sha256: "".into(),
            created_at: Time::UNIX_EPOCH,
            expires_at,
            revoked_at: None,
        }
    }

    /// `active`, `expired` or `revoked`.
    pub fn state(&self, now: Time) -> &'static str {
        match (self.revoked_at, self.expires_at) {
            (Some(_), _) => "revoked",
            (None, Some(expires_at)) if expires_at <= now => "expired",
            _ => "active",
        }
    }
}

/// Every token, oldest first.
pub fn list(lake: &Lake) -> Result<Vec<Token>, LakeError> {
    let mut tokens = lake.rows::<Token>(&Filter::ALL)?;
    tokens.sort_by_key(|token| token.created_at);
    Ok(tokens)
}

/// The new token's row, and the token, which nothing else keeps.
pub fn create(job: &Job, name: &str, role: &str, expires_at: Option<Time>) -> Result<(Token, String)> {
    let role = job.config.role(role).ok_or_else(|| TokenError::UnknownRole(role.into()))?;
    if !(1..=MAX_NAME_CHARS).contains(&name.trim().chars().count()) || name.contains(char::is_control) {
        return Err(TokenError::BadName.into());
    }
    let created_at = wall_time();
    if let Some(past) = expires_at.filter(|expires_at| *expires_at <= created_at) {
        return Err(TokenError::Expired(past).into());
    }
    let random = || Uuid::new_v4().simple().to_string();
    let secret = [PREFIX, &random(), &random()].concat();
    let token = Token {
        token_id: random()[..12].into(),
        name: name.trim().into(),
        role: role.id.clone(),
        sha256: hash(&secret).into(),
        created_at,
        expires_at,
        revoked_at: None,
    };
    audit::record_policy(job)?;
    store(job, &token)?;
    // The token is shown only once this has landed, so none can be used that the audit does not know.
    audit::record(job, event("token_create", &token))?;
    Ok((token, secret))
}

/// Revokes the token with this id, or the one live token with this name, or the token itself.
pub fn revoke(job: &Job, which: &str) -> Result<Token> {
    let (tokens, which) = (list(job.lake)?, which.trim());
    let is_named =
        |token: &&Token| *token.token_id == *which || *token.name == *which || *token.sha256 == hash(which);
    let (live, ended): (Vec<_>, Vec<_>) =
        tokens.iter().filter(is_named).partition(|token| token.state(wall_time()) == "active");
    let token = match (&live[..], ended.last()) {
        ([], None) => return Err(TokenError::Unknown.into()),
        ([], Some(&token)) => return Ok(token.clone()),
        ([token], _) => Token { revoked_at: Some(wall_time()), ..(*token).clone() },
        _ => {
            return Err(TokenError::Ambiguous(
                Vec::from_iter(live.iter().map(|one| &*one.token_id)).join(", "),
            )
            .into());
        }
    };
    store(job, &token)?;
    audit::record(job, event(REVOKE, &token))?;
    Ok(token)
}

/// After a repair of the table's log, which may have lost a revocation or brought back the row before one.
/// Returns the ids of the tokens that would have worked again.
pub(crate) fn revoke_again(job: &Job) -> Result<Vec<Text>> {
    let tokens = list(job.lake)?;
    let mut revoked_at: HashMap<_, _> =
        tokens.iter().filter_map(|token| Some((token.token_id.clone(), token.revoked_at?))).collect();
    job.lake.table::<Audit>()?.for_each(&Filter::ALL, |event| {
        if let Some(token_id) = event.token_id.filter(|_| &*event.action == REVOKE) {
            revoked_at.entry(token_id).or_insert(event.at);
        }
    })?;
    let mut ids = Vec::new();
    for token in tokens.into_iter().filter(|token| token.revoked_at.is_none()) {
        if let Some(at) = revoked_at.get(&token.token_id) {
            ids.push(token.token_id.clone());
            store(job, &Token { revoked_at: Some(*at), ..token })?;
        }
    }
    Ok(ids)
}

fn event(action: &str, token: &Token) -> Event {
    let (token_id, role) = (Some(token.token_id.clone()), Some(token.role.clone()));
    Event { token_id, role, ..Event::command(action, &token.name, "ok") }
}

fn store(job: &Job, token: &Token) -> Result<()> {
    let place: Region = [(&token.token_id, Span::ALWAYS)].into_iter().collect();
    job.retrying(|| {
        let mut write = job.lake.table::<Token>()?.write(job.lake, Lane::Jobs)?;
        write.replace(&place, std::slice::from_ref(token))?;
        Ok(write.commit()?)
    })
}
