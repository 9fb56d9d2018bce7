//! Renews claims on a dedicated connection, which neither an exhausted pool nor a blocked runtime can delay.

use std::time::Duration;

use deadpool::managed::Manager;
use deadpool_postgres::ClientWrapper;
use superstep_checkpoint::backend::{PerRuntime, Renewal};
use tokio::sync::Mutex;
use tokio_postgres::types::Type;

use super::columns::{decode_scalar, encode_id, encode_seconds};
use crate::{
    database::{Params, Postgres, execute_statement, run_with_timeout},
    error::Error,
};

/// Short enough to detect a broken connection while there is still time to renew the leases on a new one.
const RENEWAL_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Debug, Default)]
pub(super) struct RenewalConnection(PerRuntime<Mutex<Option<ClientWrapper>>>);

impl RenewalConnection {
    /// Returns, for each of `renewals`, whether its claim still holds the thread.
    pub(super) async fn renew_claims(&self, postgres: &Postgres, renewals: &[Renewal]) -> Result<Vec<bool>, Error> {
        let ids: Vec<_> = renewals.iter().map(|renewal| encode_id(&renewal.thread)).collect();
        let claims: Vec<_> = renewals.iter().map(|renewal| &renewal.claim.0[..]).collect();
        let leases: Vec<_> = renewals.iter().map(|renewal| encode_seconds(renewal.lease)).collect();
        let sql = postgres.schema().substitute_name("SELECT {schema}.checkpoint_renew($1, $2, $3)");
        let params: &Params<'_> =
            &[(&ids, Type::BYTEA_ARRAY), (&claims, Type::BYTEA_ARRAY), (&leases, Type::FLOAT8_ARRAY)];

        let slot = self.0.get(Mutex::default);
        let mut slot = slot.lock().await;
        // The client is put back only after a success, so a failure or a cancellation closes the connection.
        let client = match slot.take() {
            Some(client) if !client.is_closed() => client,
            _ => {
                let connect = async { Ok(postgres.get_pool().manager().create().await?) };
                run_with_timeout(postgres.timeout(), connect).await?
            }
        };
        let renew = async { Ok(execute_statement(&client, &sql, params).await?) };
        let rows = run_with_timeout(RENEWAL_TIMEOUT.min(postgres.timeout()), renew).await?;
        *slot = Some(client);
        decode_scalar(rows)
    }
}
