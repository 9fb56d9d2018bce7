//! Certificate validation and protocol negotiation.

use std::{io, net::SocketAddr, sync::Arc};

use axum::serve::Listener;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::{ServerConfig, crypto::ring, pki_types::PrivateKeyDer};
use superstep_model::{ChatModel, Model, ModelErrorKind};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::{TlsAcceptor, server::TlsStream};

use super::mock::{MockResponse, MockServer};

struct TlsListener(TcpListener, TlsAcceptor);

impl Listener for TlsListener {
    type Io = TlsStream<TcpStream>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, SocketAddr) {
        loop {
            let (stream, address) = Listener::accept(&mut self.0).await;
            if let Ok(stream) = self.1.accept(stream).await {
                return (stream, address);
            }
        }
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.0.local_addr()
    }
}

/// Starts a TLS server with the ALPN `protocol`. Also returns the PEM of the new certificate authority that signed its
/// certificate.
async fn start_tls_server(protocol: &str) -> (MockServer, String) {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.distinguished_name.push(DnType::CommonName, "Test authority");
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
    let key = KeyPair::generate().unwrap();
    let certificate = CertificateParams::new(["127.0.0.1".to_owned()]).unwrap().signed_by(&key, &authority).unwrap();

    #[allow(deprecated, reason = "the crate is built with ring")]
    let mut config = ServerConfig::builder_with_provider(Arc::new(ring::default_provider()))
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![certificate.into()], PrivateKeyDer::Pkcs8(key.serialize_der().into()))
        .unwrap();
    config.alpn_protocols = vec![protocol.into()];
    let listener = TlsListener(TcpListener::bind("127.0.0.1:0").await.unwrap(), Arc::new(config).into());
    (MockServer::listen("https", listener, [MockResponse::text("ok")]), authority.pem())
}

#[tokio::test]
async fn untrusted_certificate_is_a_permanent_error_and_nothing_is_sent() {
    let (server, _) = start_tls_server("h2").await;
    let error = server.model("m").api_key("sk-secret").invoke("hi").await.unwrap_err();
    assert!(!error.is_transient() && error.to_string().contains("invalid peer certificate"), "{error}");
    assert!(server.requests().is_empty());
}

#[tokio::test]
async fn tls_to_a_plain_server_suggests_http() {
    let url = MockServer::start([]).await.url.replace("http:", "https:");
    let error = Model::named("m").base_url(url).invoke("hi").await.unwrap_err();
    assert!(error.kind() == ModelErrorKind::InvalidRequest && error.to_string().contains("try http://"), "{error}");
}

/// Linux only: other platforms ignore `SSL_CERT_FILE` and use only the system's trust store.
#[cfg(target_os = "linux")]
#[tokio::test]
async fn trusted_server_works_with_http1_and_http2() {
    const URL_VARIABLE: &str = "SUPERSTEP_TEST_TLS_URL";
    if let Ok(url) = std::env::var(URL_VARIABLE) {
        assert_eq!(Model::named("m").base_url(url).invoke("hi").await.unwrap().text(), "ok");
        return;
    }
    for protocol in ["h2", "http/1.1"] {
        let (server, authority) = start_tls_server(protocol).await;
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, authority).unwrap();
        let variables = [(URL_VARIABLE, server.url.as_str()), ("SSL_CERT_FILE", file.path().to_str().unwrap())];
        super::support::run_test_in_subprocess("trusted_server_works_with_http1_and_http2", &variables).await;
        assert_eq!(server.requests().len(), 1);
    }
}
