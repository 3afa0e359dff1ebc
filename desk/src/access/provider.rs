//! The company's identity provider: its endpoints and keys, and the tokens that it signs.

use std::sync::{Arc, Mutex, PoisonError, RwLock};
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use gatecast_jobs::Config;
use gatecast_jobs::config::OidcSettings;
use gatecast_jobs::lake::Time;
use gatecast_jobs::tables::Token;
use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{AlgorithmFamily, DecodingKey, Validation};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use ureq::tls::{PemItem, RootCerts, TlsConfig};
use url::form_urlencoded::byte_serialize;

use crate::error::ServeError;
use crate::refusal::Refusal;

const TIMEOUT: Duration = Duration::from_secs(5);
const MAX_ANSWER_BYTES: u64 = 1 << 20;
/// A key that the provider withdraws is refused within this time.
const FETCH_EVERY: Duration = Duration::from_secs(300);
/// Anyone can send a token with an unknown key, and must not so flood the provider.
const FETCH_AT_MOST_EVERY: Duration = Duration::from_secs(2);
const RETRY_EVERY: Duration = Duration::from_secs(30);
const NAME_CLAIMS: [&str; 4] = ["preferred_username", "email", "upn", "sub"];

type Claims = Map<String, Value>;

pub(crate) struct Provider {
    pub(crate) settings: OidcSettings,
    secret: Option<String>,
    agent: ureq::Agent,
    published: RwLock<Option<Arc<Published>>>,
    /// When the last fetch ended, and whether it succeeded. It is locked during one.
    fetched: Mutex<Option<(Instant, bool)>>,
}

#[derive(Deserialize)]
pub(crate) struct Published {
    issuer: String,
    pub(crate) authorization_endpoint: String,
    token_endpoint: String,
    token_endpoint_auth_methods_supported: Option<Vec<String>>,
    jwks_uri: String,
    #[serde(skip)]
    keys: Vec<(Option<String>, DecodingKey)>,
}

/// What the provider gives for a code or a refresh token.
#[derive(Deserialize)]
pub(crate) struct Grant {
    pub(crate) id_token: String,
    pub(crate) refresh_token: Option<String>,
}

impl Provider {
    pub(crate) fn new(settings: OidcSettings) -> Result<Self, ServeError> {
        let read = |name: &String| std::env::var(name).map_err(|_| ServeError::NoSecret(name.clone()));
        let secret = settings.client_secret_env.as_ref().map(read).transpose()?;
        let mut tls = TlsConfig::builder();
        if let Some(path) = &settings.ca_file {
            let failed = |cause| ServeError::Tls { path: path.clone(), cause };
            let pem = std::fs::read(path).map_err(|error| failed(error.into()))?;
            let items: Vec<_> =
                ureq::tls::parse_pem(&pem).collect::<Result<_, _>>().map_err(|error| failed(error.into()))?;
            let certificate = |item| if let PemItem::Certificate(one) = item { Some(one) } else { None };
            tls = tls.root_certs(RootCerts::from(items.into_iter().filter_map(certificate)));
        }
        let agent = ureq::Agent::config_builder().timeout_global(Some(TIMEOUT)).max_redirects(0);
        let agent = agent.http_status_as_error(false).tls_config(tls.build()).build().new_agent();
        Ok(Self { settings, secret, agent, published: RwLock::default(), fetched: Mutex::default() })
    }

    /// Whether a bearer's secret is a JWT, and not one of `ops/tokens`.
    pub(crate) fn may_have_signed(secret: &str) -> bool {
        secret.split('.').count() == 3
    }

    pub(crate) fn published(&self) -> Result<Arc<Published>, Refusal> {
        let published = self.published.read().unwrap_or_else(PoisonError::into_inner).clone();
        published.ok_or_else(|| Refusal::unavailable("the identity provider cannot be reached"))
    }

    pub(crate) fn poll(&self) {
        self.fetch_after(|has_succeeded| if has_succeeded { FETCH_EVERY } else { RETRY_EVERY });
    }

    /// For when a key is missing, as after a rotation. It blocks.
    pub(crate) fn fetch_now(&self) {
        self.fetch_after(|_| FETCH_AT_MOST_EVERY);
    }

    /// While the provider is out of reach, its last keys stay in use.
    fn fetch_after(&self, pause: impl Fn(bool) -> Duration) {
        let mut fetched = self.fetched.lock().unwrap_or_else(PoisonError::into_inner);
        if fetched.is_some_and(|(at, has_succeeded)| at.elapsed() < pause(has_succeeded)) {
            return;
        }
        let outcome = self
            .fetch()
            .inspect_err(|error| tracing::warn!("the identity provider's keys were not read: {error}"));
        *fetched = Some((Instant::now(), outcome.is_ok()));
        if let Ok(published) = outcome {
            *self.published.write().unwrap_or_else(PoisonError::into_inner) = Some(Arc::new(published));
        }
    }

    fn fetch(&self) -> Result<Published, String> {
        let issuer = &self.settings.issuer;
        let url = format!("{}/.well-known/openid-configuration", issuer.trim_end_matches('/'));
        let mut published: Published = json(self.agent.get(url).call())?;
        if published.issuer != *issuer {
            return Err(format!(
                "it calls itself {:?}; serve.oidc.issuer must be just that",
                published.issuer
            ));
        }
        for url in [&published.authorization_endpoint, &published.token_endpoint, &published.jwks_uri] {
            OidcSettings::trusted_url(url).map_err(|allowed| format!("it names {url:?}; {allowed}"))?;
        }
        let set: Value = json(self.agent.get(&published.jwks_uri).call())?;
        // A set may also hold keys for encryption, and kinds that the library lacks.
        let signing = set["keys"].as_array().into_iter().flatten().filter(|key| key["use"] != "enc");
        let keys = signing.filter_map(|key| {
            let jwk = Jwk::deserialize(key).ok()?;
            let key = DecodingKey::from_jwk(&jwk).ok().filter(|key| key.family() != AlgorithmFamily::Hmac)?;
            Some((jwk.common.key_id, key))
        });
        published.keys = keys.collect();
        Ok(published)
    }

    /// `None` if none of the keys in hand has signed it.
    pub(crate) fn verify(&self, secret: &str) -> Option<Result<Claims, Refusal>> {
        let refuse = |why: &str| Some(Err(Refusal::unauthorized(format!("the token {why}"))));
        let Ok(header) = jsonwebtoken::decode_header(secret) else { return refuse("is not valid") };
        let published = self.published().ok()?;
        let candidates = published.keys.iter().filter(|(id, _)| header.kid.is_none() || *id == header.kid);
        for (_, key) in candidates {
            // The key decides the algorithm, and never the token.
            let mut rules = Validation::new_for_family(key.family());
            rules.set_issuer(&[&self.settings.issuer]);
            rules.set_audience(&Vec::from_iter(
                self.settings.audiences.iter().chain([&self.settings.client_id]),
            ));
            rules.set_required_spec_claims(&["exp", "iss", "aud", "sub"]);
            rules.validate_nbf = true;
            return match jsonwebtoken::decode::<Claims>(secret, key, &rules)
                .map_err(|error| error.into_kind())
            {
                Ok(token) => Some(Ok(token.claims)),
                Err(ErrorKind::InvalidSignature) => continue,
                Err(ErrorKind::ExpiredSignature) => refuse("is expired"),
                Err(ErrorKind::InvalidIssuer) => refuse("is of another issuer"),
                Err(ErrorKind::InvalidAudience) => refuse("is addressed to another service"),
                Err(_) => refuse("is not valid"),
            };
        }
        None
    }

    /// The holder gets the config's first role that has one of their groups.
    pub(crate) fn token(&self, config: &Config, claims: &Claims) -> Arc<Token> {
        let name = self.settings.groups_claim.as_deref().unwrap_or("groups");
        // A name may be a URL with dots, or a path such as `realm_access.roles`.
        let nested = || {
            name.split_once('.')
                .and_then(|(first, rest)| rest.split('.').try_fold(claims.get(first)?, |at, key| at.get(key)))
        };
        let groups = claims.get(name).or_else(nested).unwrap_or(&Value::Null);
        let groups = groups.as_array().map_or(std::slice::from_ref(groups), Vec::as_slice);
        let role = config
            .roles()
            .iter()
            .find(|role| role.groups.iter().any(|own| groups.iter().any(|group| group == own)));
        let text = |name: &str| claims.get(name).and_then(Value::as_str);
        let expires_at = claims
            .get("exp")
            .and_then(Value::as_f64)
            .and_then(|seconds| Time::from_timestamp(seconds as i64, 0));
        Arc::new(Token::of_provider(
            text("sub").unwrap_or_default(),
            NAME_CLAIMS.into_iter().find_map(text).unwrap_or_default().into(),
            role.map_or("".into(), |role| role.id.clone()),
            expires_at.unwrap_or_default(),
        ))
    }

    /// Trades a code or a refresh token at the provider. It blocks.
    pub(crate) fn redeem(&self, form: &[(&str, &str)]) -> Result<Grant, Refusal> {
        let (published, id, mut form) = (self.published()?, &*self.settings.client_id, form.to_vec());
        let mut request = self.agent.post(&published.token_endpoint);
        let methods = published.token_endpoint_auth_methods_supported.as_ref();
        match self.secret.as_deref() {
            Some(secret)
                if methods.is_none_or(|methods| methods.iter().any(|one| one == "client_secret_basic")) =>
            {
                let pair =
                    [id, secret].map(|part| String::from_iter(byte_serialize(part.as_bytes()))).join(":");
                request = request.header("Authorization", format!("Basic {}", BASE64_STANDARD.encode(pair)));
            }
            Some(secret) => form.extend([("client_id", id), ("client_secret", secret)]),
            None => form.push(("client_id", id)),
        }
        let answer = request.send_form(form);
        let is_refused = answer.as_ref().is_ok_and(|answer| !answer.status().is_server_error());
        json(answer).map_err(|error| {
            tracing::warn!("the identity provider gave no token: {error}");
            match is_refused {
                true => Refusal::unauthorized("the identity provider refused; sign in again"),
                false => Refusal::unavailable("the identity provider cannot be reached"),
            }
        })
    }
}

fn json<T: DeserializeOwned>(
    answer: Result<ureq::http::Response<ureq::Body>, ureq::Error>,
) -> Result<T, String> {
    let mut answer = answer.map_err(|error| error.to_string())?;
    let body = answer
        .body_mut()
        .with_config()
        .limit(MAX_ANSWER_BYTES)
        .read_to_vec()
        .map_err(|error| error.to_string())?;
    if !answer.status().is_success() {
        let code = serde_json::from_slice::<Value>(&body).unwrap_or_default()["error"].take();
        return Err(format!("it answered {}, with the error {code}", answer.status()));
    }
    serde_json::from_slice(&body).map_err(|error| error.to_string())
}
