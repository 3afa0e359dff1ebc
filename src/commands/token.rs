use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;

use anyhow::Result;
use chrono::TimeDelta;
use gatecast_files::printable;
use gatecast_jobs::clock::wall_time;
use gatecast_jobs::config::parse_time;
use gatecast_jobs::lake::Time;
use gatecast_jobs::{Job, tokens};
use serde_json::json;

use crate::Usage;
use crate::terminal::{to_second, write_columns};

#[derive(clap::Subcommand)]
pub enum Token {
    /// Print a new token. Only its hash is kept, so it cannot be shown again
    Create {
        /// A [[role]] of the config
        #[arg(long, value_name = "ID")]
        role: String,
        /// Who holds it, as the audit will name them [default: the role]
        #[arg(long)]
        name: Option<String>,
        /// A time, or a duration such as 90d [default: never]
        #[arg(long, value_parser = parse_expiry, value_name = "WHEN")]
        expires: Option<Time>,
        /// Also write a Delta Sharing profile, which points at serve.public_url
        #[arg(long, value_name = "FILE.share")]
        sharing_profile: Option<PathBuf>,
    },
    /// List the tokens, without their secrets
    List,
    /// End a token, within two seconds on a running server
    Revoke {
        /// Its id or name, or the token itself
        token: String,
    },
}

fn parse_expiry(text: &str) -> Result<Time, &'static str> {
    let lasts = humantime::parse_duration(text).ok().and_then(|duration| TimeDelta::from_std(duration).ok());
    let in_time = lasts.filter(|lasts| lasts.num_days() < 100 * 366).map(|lasts| wall_time() + lasts);
    in_time
        .or_else(|| parse_time(text).ok())
        .ok_or("allowed: a duration such as 12h or 90d, or a time such as 2027-01-01")
}

pub fn token(job: &Job, action: Token) -> Result<()> {
    match action {
        Token::Create { role, name, expires, sharing_profile } => {
            create(job, name.as_ref().unwrap_or(&role), &role, expires, sharing_profile)
        }
        Token::List => list(job),
        Token::Revoke { token } => {
            let token = tokens::revoke(job, &token)?;
            Ok(writeln!(
                std::io::stdout(),
                "{} of {} is {}",
                token.token_id,
                printable(&token.name),
                token.state(wall_time())
            )?)
        }
    }
}

fn create(job: &Job, name: &str, role: &str, expires: Option<Time>, profile: Option<PathBuf>) -> Result<()> {
    let open = |path: PathBuf| {
        let no_url = || {
            Usage("--sharing-profile needs serve.public_url in the config: the address at which readers reach the server".into())
        };
        let url = job.config().serve().public_url.as_ref().ok_or_else(no_url)?;
        let file = std::fs::File::options().write(true).create_new(true).mode(0o600).open(&path);
        Ok::<_, Usage>((
            file.map_err(|error| Usage(format!("cannot create {}: {error}", path.display())))?,
            path,
            url,
        ))
    };
    let profile = profile.map(open).transpose()?;
    let (token, secret) = tokens::create(job, name, role, expires)
        .inspect_err(|_| profile.iter().for_each(|(_, path, _)| drop(std::fs::remove_file(path))))?;
    if let Some((mut file, _, url)) = profile {
        let mut profile = json!({"shareCredentialsVersion": 1, "endpoint": format!("{url}/delta-sharing"), "bearerToken": secret});
        token.expires_at.into_iter().for_each(|time| profile["expirationTime"] = to_second(time).into());
        writeln!(file, "{profile:#}")?;
    }
    let expiry = token
        .expires_at
        .map_or_else(|| "never expires".into(), |time| format!("expires at {}", to_second(time)));
    eprintln!(
        "{} of {} has the role {} and {expiry}. It is shown only now:",
        token.token_id,
        printable(&token.name),
        token.role
    );
    Ok(writeln!(std::io::stdout(), "{secret}")?)
}

fn list(job: &Job) -> Result<()> {
    let row = |token: gatecast_jobs::tables::Token| {
        let [expires, revoked] =
            [token.expires_at, token.revoked_at].map(|time| time.map_or_else(String::new, to_second));
        let words = [&*token.token_id, &token.name, &token.role, token.state(wall_time())].map(String::from);
        words.into_iter().chain([to_second(token.created_at), expires, revoked]).collect()
    };
    let rows: Vec<_> = tokens::list(&job.config().open_lake()?.read_only())?.into_iter().map(row).collect();
    Ok(write_columns(
        &mut std::io::stdout(),
        &["id", "name", "role", "state", "created", "expires", "revoked"],
        &rows,
    )?)
}
