//! The builder methods of the connection settings.

/// Defines the builder methods that chat and embedding models share. The struct must have a `config: EndpointConfig`
/// field.
macro_rules! impl_endpoint_settings {
    () => {
        /// Sends requests to `url`, such as `http://localhost:8080/v1`, instead of the provider's default URL.
        ///
        /// If `url` has a different origin than the default URL, an API key from the environment is not sent to it. Set
        /// a key with [`api_key`](Self::api_key).
        #[must_use]
        pub fn base_url(mut self, url: impl Into<String>) -> Self {
            self.config.base_url = Some(url.into());
            self
        }

        /// Uses `key` instead of the API key from the environment.
        #[must_use]
        pub fn api_key(mut self, key: impl Into<String>) -> Self {
            self.config.api_key = Some(key.into());
            self
        }

        /// Authenticates each request with `credential`. An API key from the environment is then not sent.
        #[must_use]
        pub fn credential(mut self, credential: impl $crate::Credential + 'static) -> Self {
            self.config.credential = Some(std::sync::Arc::new(credential));
            self
        }

        /// Sends the header `name` with each request. It replaces a generated header, except that `anthropic-beta`
        /// values are combined.
        #[must_use]
        pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
            self.config.headers.push((name.into(), value.into()));
            self
        }

        /// Sets the timeout for establishing a connection. The default is 10 seconds.
        #[must_use]
        pub fn connect_timeout(mut self, timeout: std::time::Duration) -> Self {
            self.config.connect_timeout = timeout;
            self
        }

        /// Sets the maximum time to wait for more data from the server. The default is 5 minutes.
        #[must_use]
        pub fn idle_timeout(mut self, timeout: std::time::Duration) -> Self {
            self.config.idle_timeout = timeout;
            self
        }

        /// Sets the maximum number of retries after transient failures. The default is 3.
        #[must_use]
        pub fn max_retries(mut self, retries: usize) -> Self {
            self.config.max_retries = retries;
            self
        }

        /// Validates the settings without sending a request, so that a configuration error surfaces before the first
        /// call.
        ///
        /// # Errors
        ///
        /// Fails if the provider cannot be inferred from the model name, the name, the base URL or a header is
        /// malformed, or a required API key, region or project is missing.
        pub fn checked(self) -> Result<Self, $crate::ModelError> {
            self.config.resolve().map_err(|error| error.with_model_name(&self.config.model))?;
            Ok(self)
        }
    };
}

pub(super) use impl_endpoint_settings;
