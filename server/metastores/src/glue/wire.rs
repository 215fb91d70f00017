//! Signed requests in AWS's JSON protocol.

use std::collections::{BTreeMap, HashSet};

use deltawire_storage::AwsAccount;
use deltawire_types::Result;
use http::{HeaderValue, StatusCode, Uri};
use object_store::ClientOptions;
use object_store::aws::AwsAuthorizer;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, ReqwestConnector,
};
use serde_json::Value;
use url::Url;

use crate::Settings;
use crate::attempts::{Attempts, Effect, Failure};

pub(super) const ABSENT: &str = "EntityNotFoundException";
pub(super) const TAKEN: &str = "AlreadyExistsException";
pub(super) const RACED: &str = "ConcurrentModificationException";
const ASK_FOR_A_PAUSE: [&str; 5] = [
    "ThrottlingException",
    "Throttling",
    "TooManyRequestsException",
    "RequestLimitExceeded",
    RACED,
];
const LEAVE_DOUBT: [&str; 2] = ["OperationTimeoutException", "InternalServiceException"];

pub(super) struct Wire {
    pub attempts: Attempts,
    endpoint: Uri,
    account: AwsAccount,
    /// The AWS account whose catalog it is, if that is another.
    catalog_id: Option<String>,
    client: HttpClient,
}

impl Wire {
    pub fn new(settings: &mut Settings, storage: &BTreeMap<String, String>) -> Result<Self> {
        let allows_http = settings.take("allow_http", "true or false")?.unwrap_or(false);
        let is_fit = |url: &Url| url.scheme() == "https" || url.scheme() == "http" && allows_http;
        let endpoint = Url::parse(&settings.require("endpoint")?).ok().filter(is_fit);
        let endpoint = endpoint.and_then(|url| url.as_str().parse().ok()).ok_or_else(|| {
            settings.invalid("endpoint", "an https:// URL, or an http:// one if allow_http is true")
        })?;
        let account = AwsAccount::read(storage, &settings.take_all("aws_"));
        let account = account.map_err(|error| settings.unusable(error.message()))?;
        let options = ClientOptions::new().with_allow_http(allows_http).with_timeout_disabled();
        let client = ReqwestConnector::default().connect(&options);
        Ok(Self {
            client: client.map_err(|cause| settings.unusable(cause))?,
            attempts: Attempts::new(settings, 1)?,
            catalog_id: settings.take("catalog_id", "text")?,
            endpoint,
            account,
        })
    }

    /// `None` if the service answers with the exception `expected`.
    pub async fn call(
        &self,
        action: &str,
        effect: Effect,
        mut input: Value,
        expected: Option<&str>,
    ) -> Result<Option<Value>> {
        if let Some(id) = &self.catalog_id {
            input["CatalogId"] = id.as_str().into();
        }
        let body = input.to_string();
        self.attempts.run(effect, || self.attempt(action, &body, expected)).await
    }

    /// What `read` makes of each item of the list `field`, on all pages. A page may be empty.
    pub async fn list<T>(
        &self,
        action: &str,
        mut input: Value,
        field: &str,
        read: impl Fn(&Value) -> T,
    ) -> Result<Vec<T>> {
        let (mut items, mut tokens) = (Vec::new(), HashSet::new());
        loop {
            let page = self.call(action, Effect::Repeatable, input.clone(), None).await?;
            let page = page.unwrap_or_default();
            items.extend(page[field].as_array().into_iter().flatten().map(&read));
            let Some(token) = page["NextToken"].as_str().filter(|token| !token.is_empty()) else {
                return Ok(items);
            };
            if !tokens.insert(token.to_owned()) {
                return Err(self.attempts.refusal(format_args!("the pages of {action} repeat")));
            }
            input["NextToken"] = token.into();
        }
    }

    async fn attempt(
        &self,
        action: &str,
        body: &str,
        expected: Option<&str>,
    ) -> Result<Option<Value>, Failure> {
        let request = self.signed(action, body).await?;
        let exchange = async {
            let response = match self.client.execute(request).await {
                Err(error) if error.kind() == HttpErrorKind::Connect => return Ok(Err(error)),
                response => response?,
            };
            Ok::<_, HttpError>(Ok((response.status(), response.into_body().bytes().await?)))
        };
        let answer = self.attempts.in_time(exchange).await.map_err(Failure::InDoubt)?;
        let (status, bytes) = answer.map_err(|error| Failure::NotDone(root_cause(&error)))?;
        let answer =
            if bytes.is_empty() { Ok(Value::Null) } else { serde_json::from_slice(&bytes) };
        if status.is_success() {
            return answer.map(Some).map_err(|_| Failure::InDoubt("its answer is no JSON".into()));
        }
        let answer = answer.unwrap_or_default();
        let code = answer["__type"].as_str().and_then(|it| it.rsplit('#').next()).unwrap_or("");
        if Some(code) == expected {
            return Ok(None);
        }
        let message = answer["Message"].as_str().or(answer["message"].as_str()).unwrap_or("");
        let cause = format!("{status} {code} {message}").trim_end().to_owned();
        Err(if status == StatusCode::TOO_MANY_REQUESTS || ASK_FOR_A_PAUSE.contains(&code) {
            Failure::NotDone(cause)
        } else if status.is_server_error() || LEAVE_DOUBT.contains(&code) {
            Failure::InDoubt(cause)
        } else {
            Failure::Refused(cause)
        })
    }

    async fn signed(&self, action: &str, body: &str) -> Result<HttpRequest, Failure> {
        let AwsAccount { credentials, region } = &self.account;
        // The cause could quote a token.
        let keys = self.attempts.in_time(credentials.get_credential()).await;
        let keys = keys.map_err(|_| Failure::NotDone("the server got no credentials".into()))?;
        // The signer would panic.
        let mut texts = [&keys.key_id, region].into_iter().chain(&keys.token);
        if texts.any(|text| !HeaderValue::from_str(text).is_ok_and(|it| it.to_str().is_ok())) {
            return Err(Failure::Refused("the key id, token or region is not plain text".into()));
        }
        let mut request = http::Request::post(self.endpoint.clone())
            .header("content-type", "application/x-amz-json-1.1")
            .header("x-amz-target", format!("AWSGlue.{action}"))
            .body(body.to_owned().into())
            .map_err(|cause| Failure::Refused(cause.to_string()))?;
        AwsAuthorizer::new(&keys, "glue", region).authorize(&mut request, None);
        Ok(request)
    }
}

fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}
