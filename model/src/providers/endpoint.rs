//! Resolves a model's provider, base URL and API key from its settings and the environment.

use std::{env, fmt, sync::Arc, time::Duration};

use reqwest::{
    Url,
    header::{HeaderName, HeaderValue},
};

use super::{credential::Credential, provider::Provider};
use crate::{ModelError, ModelErrorKind};

const OLLAMA_PORT: u16 = 11434;
const AUTHENTICATION_HEADERS: [&str; 4] = ["authorization", "api-key", "x-api-key", "x-goog-api-key"];

/// The connection settings of a model, as the user configured them.
#[derive(Clone)]
pub(super) struct EndpointConfig {
    pub(super) provider: Option<Provider>,
    pub(super) model: String,
    pub(super) base_url: Option<String>,
    pub(super) api_key: Option<String>,
    pub(super) credential: Option<Arc<dyn Credential>>,
    pub(super) headers: Vec<(String, String)>,
    pub(super) region: Option<String>,
    pub(super) project: Option<String>,
    pub(super) connect_timeout: Duration,
    pub(super) idle_timeout: Duration,
    pub(super) max_retries: usize,
}

/// A validated [`EndpointConfig`], with defaults filled in from the environment. It does not implement `Debug`, because
/// it contains the API key.
pub(super) struct ResolvedEndpoint<'a> {
    pub(super) config: &'a EndpointConfig,
    pub(super) provider: Provider,
    pub(super) model: &'a str,
    pub(super) key: Option<String>,
    pub(super) region: Option<String>,
    /// Whether `url` is the provider's own API, as opposed to a proxy or a compatible server.
    pub(super) is_official_api: bool,
    url: Url,
}

impl EndpointConfig {
    pub(super) fn named(name: &str) -> Self {
        let (provider, model) = Provider::parse_model_name(name);
        Self {
            provider,
            model: model.to_owned(),
            base_url: None,
            api_key: None,
            credential: None,
            headers: Vec::new(),
            region: None,
            project: None,
            connect_timeout: Duration::from_secs(10),
            // Some reasoning models send no data for several minutes.
            idle_timeout: Duration::from_mins(5),
            max_retries: 3,
        }
    }

    pub(super) fn provider_name(&self) -> &'static str {
        self.provider.unwrap_or(Provider::OpenAi).spec().name
    }

    /// Returns the base URL from the settings or the environment, if either has one.
    pub(super) fn find_base_url(&self) -> Option<String> {
        self.base_url.clone().or_else(|| read_first_variable(self.provider?.spec().base_url_variables))
    }

    /// Reads the environment and validates the settings. Sends no request.
    pub(super) fn resolve(&self) -> Result<ResolvedEndpoint<'_>, ModelError> {
        let provider = self.resolve_provider()?;
        let spec = provider.spec();
        let model = self.validate_model_name(provider)?;
        let region = self.resolve_region(provider)?;
        let official_url =
            spec.official_url.map(str::to_owned).or_else(|| Some(format_regional_url(provider, region.as_deref()?)));
        let default_url = match read_first_variable(spec.base_url_variables).or_else(|| official_url.clone()) {
            Some(address) => parse_base_url(provider, &address),
            None => Err(create_missing_setting_error("base URL", spec.base_url_variables, "base_url")),
        };
        let (mut url, is_default_origin) = match &self.base_url {
            None => (default_url?, true),
            Some(base_url) => {
                let url = parse_base_url(provider, base_url)?;
                let is_default_origin = default_url.is_ok_and(|default_url| default_url.origin() == url.origin());
                (url, is_default_origin)
            }
        };
        if provider == Provider::Vertex
            && let Some(region) = &region
        {
            let project = resolve_cloud_setting(self.project.as_ref(), "project", &["GOOGLE_CLOUD_PROJECT"])?;
            url.set_path(&format!("{}projects/{project}/locations/{region}/", url.path()));
        }
        if let Some((name, _)) = self
            .headers
            .iter()
            .find(|(name, value)| HeaderName::try_from(name).is_err() || HeaderValue::try_from(value).is_err())
        {
            return Err(ModelError::invalid_request(format!("the header `{name}` has an invalid name or value")));
        }

        let has_other_authentication = self.credential.is_some()
            || self.headers.iter().any(|(name, _)| AUTHENTICATION_HEADERS.contains(&&*name.to_ascii_lowercase()));
        let key = match self.api_key.as_deref().map(str::trim) {
            Some("") => None,
            Some(key) => Some(key.to_owned()),
            // A key from the environment is sent only to the base URL from the environment or, if there is none, to the
            // provider's official API.
            None if is_default_origin && !has_other_authentication => read_first_variable(spec.key_variables),
            None => None,
        };
        if key.as_deref().is_some_and(|key| HeaderValue::from_str(key).is_err()) {
            return Err(ModelError::new(
                ModelErrorKind::Auth,
                "the API key contains a line break or a control character",
            ));
        }
        let is_official_api = official_url == Some(url.origin().ascii_serialization());
        let requires_authentication = provider == Provider::Azure || is_official_api && provider != Provider::Ollama;
        if requires_authentication && key.is_none() && !has_other_authentication {
            let message = match spec.key_variables.first() {
                Some(variable) => {
                    format!("no API key is configured; set {variable}, or call `api_key` or `credential`")
                }
                None => "no credential is configured; call `credential`".to_owned(),
            };
            return Err(ModelError::new(ModelErrorKind::Auth, message));
        }
        Ok(ResolvedEndpoint { config: self, provider, model, key, region, is_official_api, url })
    }

    fn resolve_provider(&self) -> Result<Provider, ModelError> {
        match self.provider {
            Some(Provider::Bedrock) if !cfg!(feature = "bedrock") => {
                Err(ModelError::invalid_request("the prefix `bedrock:` requires the Cargo feature `bedrock`"))
            }
            Some(provider) => Ok(provider),
            None if self.base_url.is_some() => Ok(Provider::OpenAi),
            None => Err(ModelError::invalid_request(
                "cannot infer the provider from the model name; add the prefix `openai:`, `deepseek:`, `anthropic:`, \
                 `gemini:`, `ollama:`, `azure:`, `bedrock:` or `vertex:`, or set `base_url`",
            )),
        }
    }

    fn resolve_region(&self, provider: Provider) -> Result<Option<String>, ModelError> {
        let variables: &[&str] = match provider {
            Provider::Bedrock => &["AWS_REGION", "AWS_DEFAULT_REGION"],
            Provider::Vertex => &["GOOGLE_CLOUD_LOCATION"],
            _ => return Ok(None),
        };
        if provider == Provider::Vertex && self.region.is_none() && read_first_variable(variables).is_none() {
            return Ok(Some("global".to_owned()));
        }
        let region = resolve_cloud_setting(self.region.as_ref(), "region", variables)?;
        // The region becomes part of the host name.
        if !is_alphanumeric_or(&region, "-") {
            return Err(ModelError::invalid_request("the region may contain only letters, digits and `-`"));
        }
        Ok(Some(region))
    }

    fn validate_model_name(&self, provider: Provider) -> Result<&str, ModelError> {
        if self.model.is_empty() {
            return Err(ModelError::invalid_request("the model name is empty"));
        }
        if provider == Provider::Bedrock && !self.model.contains("claude") && !self.model.starts_with("arn:") {
            return Err(ModelError::invalid_request("the prefix `bedrock:` supports only Claude models"));
        }
        if !matches!(provider, Provider::Gemini | Provider::Vertex) {
            return Ok(&self.model);
        }
        // These providers put the model name in the URL path.
        let model = self.model.trim_start_matches("models/");
        if !is_alphanumeric_or(model, "-._@") {
            return Err(ModelError::invalid_request(
                "a Gemini or Vertex model name may contain only letters, digits and `-._@`",
            ));
        }
        Ok(model)
    }
}

impl ResolvedEndpoint<'_> {
    /// Appends `path`, which may end with a query string, to the base URL.
    pub(super) fn join_path(&self, path: &str) -> Url {
        let (path, query) = path.split_once('?').map_or((path, None), |(path, query)| (path, Some(query)));
        let mut url = self.url.clone();
        url.set_path(&format!("{}{path}", self.url.path()));
        if let Some(query) = query {
            url.set_query(Some(&self.url.query().map_or_else(|| query.to_owned(), |base| format!("{base}&{query}"))));
        }
        url
    }
}

fn format_regional_url(provider: Provider, region: &str) -> String {
    match (provider, region) {
        (Provider::Bedrock, _) => format!("https://bedrock-runtime.{region}.amazonaws.com"),
        (_, "global") => "https://aiplatform.googleapis.com".to_owned(),
        (_, "us" | "eu") => format!("https://aiplatform.{region}.rep.googleapis.com"),
        _ => format!("https://{region}-aiplatform.googleapis.com"),
    }
}

/// Returns the value of the setting `name`, which becomes part of a URL, or else of the first of `variables`.
fn resolve_cloud_setting(value: Option<&String>, name: &str, variables: &[&str]) -> Result<String, ModelError> {
    match value.cloned().or_else(|| read_first_variable(variables)) {
        Some(value) if is_alphanumeric_or(&value, "-._:") => Ok(value),
        Some(_) => Err(ModelError::invalid_request(format!("the {name} is empty or contains an invalid character"))),
        None => Err(create_missing_setting_error(name, variables, name)),
    }
}

fn create_missing_setting_error(setting: &str, variables: &[&str], method: &str) -> ModelError {
    ModelError::invalid_request(format!(
        "no {setting} is configured; set {} or call `{method}`",
        variables.join(" or ")
    ))
}

fn is_alphanumeric_or(text: &str, punctuation: &str) -> bool {
    !text.is_empty()
        && text.chars().all(|character| character.is_ascii_alphanumeric() || punctuation.contains(character))
}

/// Returns the trimmed value of the first environment variable in `names` that is set and not blank.
fn read_first_variable(names: &[&str]) -> Option<String> {
    names
        .iter()
        .filter_map(|name| env::var(name).ok())
        .map(|value| value.trim().to_owned())
        .find(|value| !value.is_empty())
}

/// Normalizes `address` to the URL to which an API path is appended. Errors never include `address`, because it may
/// contain a password.
fn parse_base_url(provider: Provider, address: &str) -> Result<Url, ModelError> {
    let address = address.trim();
    // `OLLAMA_HOST` has the form `host` or `host:port`, with no scheme.
    let is_host_only = provider == Provider::Ollama && !address.contains("://");
    let parsed = if is_host_only { Url::parse(&format!("http://{address}")) } else { Url::parse(address) };
    let mut url = parsed.ok().filter(|url| matches!(url.scheme(), "http" | "https")).ok_or_else(|| {
        ModelError::invalid_request("the base URL must be a valid URL that starts with http:// or https://")
    })?;
    let has_port =
        address.rsplit_once(':').is_some_and(|(_, port)| port.starts_with(|first: char| first.is_ascii_digit()));
    if is_host_only && !has_port {
        url.set_port(Some(OLLAMA_PORT)).map_err(|()| ModelError::invalid_request("the base URL has no host"))?;
    }

    let path = url.path().trim_end_matches('/');
    let path = ["/chat/completions", "/responses", "/embeddings", "/messages"]
        .iter()
        .find_map(|api_path| path.strip_suffix(api_path))
        .unwrap_or(path);
    let version = provider.spec().api_version;
    // Anthropic's SDKs expect a base URL without the API version, even if it has a path.
    let lacks_version = path.is_empty() || provider == Provider::Anthropic && !path.ends_with(version);
    let path = if lacks_version && !version.is_empty() { format!("{path}/{version}/") } else { format!("{path}/") };
    url.set_path(&path);
    Ok(url)
}

impl fmt::Debug for EndpointConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let origin = self.base_url.as_deref().and_then(|url| Url::parse(url).ok()).map(|url| url.origin());
        f.debug_struct("Endpoint")
            .field("provider", &self.provider)
            .field("model", &self.model)
            .field("origin", &origin.map(|origin| origin.ascii_serialization()))
            .finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn base_urls_are_normalized_per_provider() {
        let cases = [
            (Provider::OpenAi, "http://a.test", "http://a.test/v1/"),
            (Provider::OpenAi, "http://a.test/api/embeddings", "http://a.test/api/"),
            (Provider::Anthropic, "https://a.test/proxy", "https://a.test/proxy/v1/"),
            (Provider::Anthropic, "https://a.test/v1/messages", "https://a.test/v1/"),
            (Provider::Gemini, "https://a.test/", "https://a.test/v1beta/"),
            (Provider::Azure, "https://a.test/", "https://a.test/openai/v1/"),
            (Provider::Bedrock, "https://a.test", "https://a.test/"),
            (Provider::Ollama, "a.test", "http://a.test:11434/v1/"),
            (Provider::Ollama, "a.test:81", "http://a.test:81/v1/"),
        ];
        for (provider, address, expected) in cases {
            assert_eq!(parse_base_url(provider, address).unwrap().as_str(), expected);
        }
    }
}
