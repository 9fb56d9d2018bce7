//! Certificates for servers that accept TLS connections.

use std::path::PathBuf;

use anyhow::Result;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

use super::directory::ServerDirectory;

/// A new certificate authority, and a server certificate from it that is valid only for the name `localhost`.
#[derive(Debug)]
pub struct Certificates {
    /// The path of the authority's certificate, in PEM format.
    pub root_certificate_path: PathBuf,
    server_certificate_pem: String,
    server_key_pem: String,
    _directory: ServerDirectory,
}

impl Certificates {
    /// Generates the authority, the server certificate and their keys.
    pub fn generate() -> Result<Self> {
        let mut authority = CertificateParams::default();
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        authority.distinguished_name.push(DnType::CommonName, "Superstep test authority");
        let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;

        let key = KeyPair::generate()?;
        let certificate = CertificateParams::new(["localhost".to_owned()])?.signed_by(&key, &authority)?.pem();
        let directory = ServerDirectory::new()?;
        Ok(Self {
            root_certificate_path: directory.write_file("root.crt", &authority.pem())?,
            server_certificate_pem: certificate,
            server_key_pem: key.serialize_pem(),
            _directory: directory,
        })
    }

    /// Writes `server.crt` and `server.key` into `directory`.
    pub(super) fn write_server_files(&self, directory: &ServerDirectory) -> Result<()> {
        directory.write_file("server.crt", &self.server_certificate_pem)?;
        directory.write_file("server.key", &self.server_key_pem)?;
        Ok(())
    }
}
