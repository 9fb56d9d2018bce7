//! Implements libpq's `sslmode` and certificate settings with rustls.

use std::{fmt::Display, sync::Arc};

use rustls::{
    ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor, verify_server_name,
    },
    crypto::{CryptoProvider, WebPkiSupportedAlgorithms, ring, verify_tls12_signature, verify_tls13_signature},
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject},
    server::ParsedCertificate,
};
use tokio_postgres::{Config, config::SslMode};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::error::Error;

/// The value of `sslrootcert` that selects the operating system's certificate authorities.
const SYSTEM_ROOTS: &str = "system";

/// The TLS settings of a connection string.
#[derive(Default)]
pub(crate) struct TlsSettings {
    mode: Option<String>,
    root_certificate: Option<String>,
    client_certificate: Option<String>,
    client_key: Option<String>,
}

impl TlsSettings {
    /// Returns the setting that `key` names in a connection string, or `None` if it is not a TLS setting.
    pub(crate) fn get_setting_mut(&mut self, key: &str) -> Option<&mut Option<String>> {
        match key {
            "sslmode" => Some(&mut self.mode),
            "sslrootcert" => Some(&mut self.root_certificate),
            "sslcert" => Some(&mut self.client_certificate),
            "sslkey" => Some(&mut self.client_key),
            _ => None,
        }
    }

    /// Sets the SSL mode of `config`, and builds the connector that performs the handshake.
    pub(crate) fn build_connector(&self, config: &mut Config) -> Result<MakeRustlsConnect, Error> {
        let default_mode = if self.uses_system_roots() { "verify-full" } else { "prefer" };
        let mode = self.mode.as_deref().unwrap_or(default_mode);
        let (ssl_mode, roots) = self.resolve_mode(mode)?;
        config.ssl_mode(ssl_mode);

        let provider = get_crypto_provider();
        let algorithms = provider.signature_verification_algorithms;
        let verifier = CertificateVerifier { roots, verifies_name: mode == "verify-full", algorithms };
        let builder = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(|error| create_setting_error("sslmode", mode, error))?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        let mut client_config = match (&self.client_certificate, &self.client_key) {
            (None, None) => builder.with_no_client_auth(),
            (Some(certificate_path), Some(key_path)) => {
                let key = PrivateKeyDer::from_pem_file(key_path)
                    .map_err(|error| create_setting_error("sslkey", key_path, error))?;
                builder
                    .with_client_auth_cert(read_certificates("sslcert", certificate_path)?, key)
                    .map_err(|error| create_setting_error("sslkey", key_path, error))?
            }
            _ => return Err(Error::Invalid("set both sslcert and sslkey, or neither".into())),
        };
        client_config.alpn_protocols = vec![b"postgresql".into()];
        Ok(MakeRustlsConnect::new(client_config))
    }

    fn uses_system_roots(&self) -> bool {
        self.root_certificate.as_deref() == Some(SYSTEM_ROOTS)
    }

    /// Returns the driver's mode for the `sslmode` value `mode`, and the authorities to verify the server against.
    fn resolve_mode(&self, mode: &str) -> Result<(SslMode, Option<RootCertStore>), Error> {
        let root_file = self.root_certificate.as_deref().filter(|&path| path != SYSTEM_ROOTS);
        match (mode, root_file) {
            ("disable", _) => Ok((SslMode::Disable, None)),
            ("allow" | "prefer", Some(path)) => Ok((SslMode::Prefer, Some(read_roots(path)?))),
            ("require" | "verify-ca" | "verify-full", Some(path)) => Ok((SslMode::Require, Some(read_roots(path)?))),
            ("verify-full", None) => Ok((SslMode::Require, Some(load_system_roots()))),
            ("allow" | "prefer", None) if !self.uses_system_roots() => Ok((SslMode::Prefer, None)),
            ("require", None) if !self.uses_system_roots() => Ok((SslMode::Require, None)),
            // Anyone can obtain a certificate from a public authority, so it proves nothing unless its name is checked.
            ("allow" | "prefer" | "require" | "verify-ca", None) => {
                Err(create_setting_error("sslmode", mode, "set sslrootcert to a file, or use verify-full"))
            }
            _ => {
                let reason = "expected disable, allow, prefer, require, verify-ca or verify-full";
                Err(create_setting_error("sslmode", mode, reason))
            }
        }
    }
}

#[allow(deprecated, reason = "ring has no post-quantum key exchange; an application can install a provider that does")]
fn get_crypto_provider() -> Arc<CryptoProvider> {
    CryptoProvider::get_default().cloned().unwrap_or_else(|| ring::default_provider().into())
}

fn create_setting_error(setting: &str, value: &str, reason: impl Display) -> Error {
    Error::Invalid(format!("cannot use {setting}={value}: {reason}"))
}

/// Reads the PEM file at `path`, which is the value of `setting`.
fn read_certificates(setting: &str, path: &str) -> Result<Vec<CertificateDer<'static>>, Error> {
    let certificates = CertificateDer::pem_file_iter(path)
        .and_then(Iterator::collect::<Result<Vec<_>, _>>)
        .map_err(|error| create_setting_error(setting, path, error))?;
    if certificates.is_empty() {
        return Err(create_setting_error(setting, path, "the file contains no PEM certificate"));
    }
    Ok(certificates)
}

fn read_roots(path: &str) -> Result<RootCertStore, Error> {
    read_certificates("sslrootcert", path).map(build_root_store)
}

fn load_system_roots() -> RootCertStore {
    build_root_store(rustls_native_certs::load_native_certs().certs)
}

fn build_root_store(certificates: Vec<CertificateDer<'_>>) -> RootCertStore {
    let mut store = RootCertStore::empty();
    store.add_parsable_certificates(certificates);
    store
}

/// Verifies as much of the server's certificate as `sslmode` requires.
#[derive(Debug)]
struct CertificateVerifier {
    /// The trusted authorities. With `None`, any certificate is accepted.
    roots: Option<RootCertStore>,
    verifies_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for CertificateVerifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if let Some(roots) = &self.roots {
            let certificate = ParsedCertificate::try_from(certificate)?;
            verify_server_cert_signed_by_trust_anchor(&certificate, roots, chain, now, self.algorithms.all)?;
            if self.verifies_name {
                verify_server_name(&certificate, name)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mode_without_root_file_is_resolved_or_rejected() {
        // The last column is the driver's mode and whether the authority is verified, or `None` for an error.
        for (mode, root_certificate, expected) in [
            ("disable", None, Some((SslMode::Disable, false))),
            ("prefer", None, Some((SslMode::Prefer, false))),
            ("require", None, Some((SslMode::Require, false))),
            ("verify-ca", None, None),
            ("verify-full", None, Some((SslMode::Require, true))),
            ("prefer", Some(SYSTEM_ROOTS), None),
            ("require", Some(SYSTEM_ROOTS), None),
            ("verify-ca", Some(SYSTEM_ROOTS), None),
            ("verify-full", Some(SYSTEM_ROOTS), Some((SslMode::Require, true))),
            ("unknown", None, None),
        ] {
            let settings = TlsSettings { root_certificate: root_certificate.map(Into::into), ..TlsSettings::default() };
            let actual = settings.resolve_mode(mode).ok().map(|(ssl_mode, roots)| (ssl_mode, roots.is_some()));
            assert_eq!(actual, expected, "sslmode {mode}, sslrootcert {root_certificate:?}");
        }
    }
}
