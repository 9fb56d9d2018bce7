//! Parses a connection string, including the TLS settings that the driver does not support.

use percent_encoding::percent_decode_str;
use regex_lite::{Captures, Regex};
use tokio_postgres::{Config, config::Host};

use crate::{error::Error, tls::TlsSettings};

const DEFAULT_PORT: u16 = 5432;

/// Parses a URL or `key=value` pairs. Errors never quote `text`, because it may contain a password.
pub(crate) fn parse_connection_string(text: &str) -> Result<(Config, TlsSettings), Error> {
    let text = text.trim();
    let mut tls_settings = TlsSettings::default();
    let config = if text.starts_with("postgres://") || text.starts_with("postgresql://") {
        extract_tls_from_url(text, &mut tls_settings)?.parse::<Config>()?
    } else {
        let message = "expected a URL such as postgres://user:password@host/database, or key=value pairs";
        extract_tls_from_pairs(text, &mut tls_settings).parse().map_err(|_| Error::Invalid(message.into()))?
    };
    Ok((config, tls_settings))
}

/// Moves the TLS parameters of `url` into `tls_settings`, and returns the URL without them.
fn extract_tls_from_url(url: &str, tls_settings: &mut TlsSettings) -> Result<String, Error> {
    // The driver ends the password at the first `@`, and would treat the rest of the password as the host.
    if url.matches('@').count() > 1 {
        return Err(Error::Invalid("the URL contains more than one `@`; encode the others as %40".into()));
    }
    // The query is searched for after the credentials, because a password may contain `?`.
    let (credentials, location) = url.split_at(url.find('@').unwrap_or(0));
    let (host_and_path, query) = location.split_once('?').unwrap_or((location, ""));
    let mut driver_parameters = Vec::new();
    for parameter in query.split('&') {
        if let Some((key, value)) = parameter.split_once('=')
            && let Some(setting) = tls_settings.get_setting_mut(key)
        {
            *setting = Some(percent_decode_str(value).decode_utf8_lossy().into_owned());
        } else {
            driver_parameters.push(parameter);
        }
    }
    Ok(format!("{credentials}{host_and_path}?{}", driver_parameters.join("&")))
}

/// Moves the TLS settings among the `key=value` pairs into `tls_settings`, and returns the other pairs.
fn extract_tls_from_pairs(pairs: &str, tls_settings: &mut TlsSettings) -> String {
    // The groups are the key, and either a single-quoted or an unquoted value.
    let pair_pattern = Regex::new(r"(\w+)\s*=\s*(?:'((?:\\.|[^'\\])*)'|((?:\\.|\S)+))").expect("the pattern is valid");
    let escape_pattern = Regex::new(r"\\(.)").expect("the pattern is valid");
    let remove_tls_pair = |pair: &Captures<'_>| {
        let Some(setting) = tls_settings.get_setting_mut(&pair[1]) else { return pair[0].to_owned() };
        let value = pair.get(2).or(pair.get(3)).map_or("", |value| value.as_str());
        *setting = Some(escape_pattern.replace_all(value, "$1").into_owned());
        String::new()
    };
    pair_pattern.replace_all(pairs, remove_tls_pair).into_owned()
}

/// Formats the servers in `config` as comma-separated `host:port` pairs, for error messages.
pub(crate) fn format_addresses(config: &Config) -> String {
    let format_host = |host: &Host| match host {
        Host::Tcp(name) => name.clone(),
        #[cfg(unix)]
        Host::Unix(socket_directory) => socket_directory.display().to_string(),
    };
    let host_names = config.get_hosts().iter().map(format_host);
    let ip_addresses = config.get_hostaddrs().iter().map(ToString::to_string);
    let ports = config.get_ports();
    let mut addresses = Vec::new();
    for (index, host) in host_names.chain(ip_addresses).enumerate() {
        let port = ports.get(index).or(ports.first()).unwrap_or(&DEFAULT_PORT);
        addresses.push(format!("{host}:{port}"));
    }
    addresses.join(",")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tls_settings_are_separated_from_driver_settings() {
        for text in [
            "postgres://app:a?b@db.invalid/app?sslrootcert=my%20root.crt&application_name=test",
            "host=db.invalid password=a?b sslrootcert='my root.crt' application_name=test",
            r"host=db.invalid password=a?b sslrootcert = my\ root.crt application_name=test",
        ] {
            let (config, mut tls_settings) = parse_connection_string(text).unwrap();
            assert_eq!(tls_settings.get_setting_mut("sslrootcert").unwrap().as_deref(), Some("my root.crt"), "{text}");
            assert_eq!(config.get_password(), Some(&b"a?b"[..]), "{text}");
            assert_eq!(config.get_application_name(), Some("test"), "{text}");
        }
    }

    #[test]
    fn addresses_include_every_host_and_port() {
        for (text, expected) in [
            ("host=a.invalid", "a.invalid:5432"),
            ("host=a.invalid,b.invalid port=7", "a.invalid:7,b.invalid:7"),
            ("postgres://app:secret@a.invalid:7,b.invalid:8/app", "a.invalid:7,b.invalid:8"),
        ] {
            assert_eq!(format_addresses(&parse_connection_string(text).unwrap().0), expected);
        }
    }
}
