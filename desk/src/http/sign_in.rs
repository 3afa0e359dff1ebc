//! Who a bearer is, and the server's half of the page's sign-in: the authorization code flow with PKCE.
//!
//! The page keeps the verifier, the state and the nonce in its tab. The server holds no session.

use std::sync::Arc;

use axum::Json;
use axum::response::IntoResponse;
use gatecast_jobs::tables::Token;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{Answer, Call, Desk};
use crate::access::{Access, Provider};
use crate::refusal::Refusal;

/// Requests that wait for the provider.
pub(super) const PROVIDER_CALLS_AT_ONCE: usize = 32;

impl Desk {
    /// `None` if there is no secret, or it is nobody's.
    pub(super) async fn identify(
        &self,
        access: &Access,
        secret: Option<&str>,
    ) -> Result<Option<Arc<Token>>, Refusal> {
        match (secret, &self.provider) {
            (Some(secret), Some(provider)) if Provider::may_have_signed(secret) => {
                Ok(Some(provider.token(&access.config, &self.claims(provider, secret).await?)))
            }
            _ => Ok(secret.and_then(|secret| access.token(secret))),
        }
    }

    async fn claims(&self, provider: &Provider, secret: &str) -> Result<Map<String, Value>, Refusal> {
        if let Some(verified) = provider.verify(secret) {
            return verified;
        }
        self.ask_provider(|provider| {
            provider.fetch_now();
            provider.published()
        })
        .await?;
        provider
            .verify(secret)
            .unwrap_or_else(|| Err(Refusal::unauthorized("the token is not signed by the identity provider")))
    }

    async fn ask_provider<T: Send + 'static>(
        &self,
        ask: impl FnOnce(&Provider) -> Result<T, Refusal> + Send + 'static,
    ) -> Result<T, Refusal> {
        let provider =
            self.provider.clone().ok_or_else(|| Refusal::not_found("the config has no [serve.oidc]"))?;
        let busy = |_| Refusal::too_many("too many requests are waiting for the identity provider");
        let permit = self.provider_calls.clone().try_acquire_owned().map_err(busy)?;
        tokio::task::spawn_blocking(move || (ask(&provider), permit).0).await.map_err(Refusal::failed)?
    }
}

/// Where the page sends a user to sign in. Null with no provider.
pub(super) async fn provider(call: Call) -> Answer {
    let Some(provider) = &call.desk.provider else { return Ok(Json(Value::Null).into_response()) };
    let settings = &provider.settings;
    let described = json!({
        "authorization_endpoint": provider.published().ok().map(|published| published.authorization_endpoint.clone()),
        "client_id": settings.client_id,
        "scope": settings.scope.as_deref().unwrap_or("openid profile email"),
    });
    Ok(Json(described).into_response())
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Proof {
    Code { code: String, code_verifier: String, redirect_uri: String, nonce: String },
    Refresh { refresh_token: String },
}

/// Gives the ID token, which the page then sends as its bearer.
pub(super) async fn session(call: Call) -> Answer {
    let proof: Proof = serde_json::from_slice(&call.body)
        .map_err(|_| Refusal::bad_request("give a code or a refresh token"))?;
    let redeem = move |provider: &Provider| match proof {
        Proof::Code { code, code_verifier, redirect_uri, nonce } => {
            let form = [
                ("grant_type", "authorization_code"),
                ("code", &code),
                ("code_verifier", &code_verifier),
                ("redirect_uri", &redirect_uri),
            ];
            Ok((provider.redeem(&form)?, Some(nonce)))
        }
        Proof::Refresh { refresh_token } => Ok((
            provider.redeem(&[("grant_type", "refresh_token"), ("refresh_token", &refresh_token)])?,
            None,
        )),
    };
    let (grant, nonce) = call.desk.ask_provider(redeem).await?;
    if let Some(provider) = &call.desk.provider {
        let claims = call.desk.claims(provider, &grant.id_token).await?;
        if nonce.is_some_and(|nonce| claims.get("nonce").and_then(Value::as_str) != Some(&nonce)) {
            return Err(Refusal::unauthorized("the token is of another sign-in"));
        }
    }
    Ok(Json(json!({"token": grant.id_token, "refresh_token": grant.refresh_token})).into_response())
}
