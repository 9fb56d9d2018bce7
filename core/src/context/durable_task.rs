//! Side effects whose results are recorded, so that they do not run again when their node does.

use bytes::Bytes;
use serde::{Serialize, de::DeserializeOwned};
use smol_str::format_smolstr;
use superstep_checkpoint::value;
use uuid::Uuid;

use super::{
    call_identity::fingerprint_key,
    call_key::CallKind,
    current::{find_current_task, require_current_task},
    durable_call::DurableCall,
    task_context::{ParentLink, TaskContext},
};
use crate::{Error, Interrupted, NodeError, Result, command::Export};

/// Precedes a context's call key in the key of the record that names the task which sends that context's idempotency key.
const KEY_OWNER_PREFIX: char = 'o';

/// The stored form of a durable task's result: the encoded value, and the encoded exports of the subgraphs that it called.
type StoredResult = (Bytes, Vec<Bytes>);

impl TaskContext {
    /// Runs `future` as a durable task: records its result, and returns the recorded result if there already is one.
    ///
    /// A resume, a retry or a recovery runs the node again from its start. A durable task that finished before then
    /// returns its recorded result, and `future` does not run. A call is matched to its result by `name`, in any order
    /// of the calls. To use one name several times, as in a loop, call [`task_with_key`](Self::task_with_key).
    ///
    /// A task whose error fails the node runs again. If the node instead continues after the error, or drops the task's
    /// future, and then makes another durable call, replay repeats that outcome without running `future`: the task
    /// returns a [`RecordedError`](crate::RecordedError), or stays pending.
    ///
    /// If the process dies after the side effect and before the result is saved, the side effect repeats. Pass the
    /// [idempotency key](Self::idempotency_key) to external services, so that they can detect the repetition.
    ///
    /// ```
    /// # use superstep_core::{NodeError, Runtime};
    /// # async fn charge(_cents: u32, key: String) -> Result<String, NodeError> { Ok(key) }
    /// async fn pay(rt: Runtime) -> Result<String, NodeError> {
    ///     rt.task("charge", async { charge(4000, rt.idempotency_key().to_string()).await }).await
    /// }
    /// # assert_eq!(superstep_core::block_on(pay(Runtime::builder(()).build())).unwrap().len(), 36);
    /// ```
    ///
    /// # Errors
    ///
    /// The error of `future`, or an error if its result cannot be encoded or saved. [`Error::Misuse`] if this execution
    /// has already called a task with this `name`; `future` then does not run.
    pub fn task<T, F>(&self, name: &str, future: F) -> impl Future<Output = Result<T, NodeError>> + use<T, F>
    where
        T: Serialize + DeserializeOwned,
        F: Future<Output = Result<T, NodeError>>,
    {
        run_durable_task(self.register_task(name, None), future)
    }

    /// Like [`task`](Self::task), for a task that is identified by `name` and `key` together.
    ///
    /// `key` is any serializable value that says which item the call is about, such as an order id. Only a digest of it is
    /// stored.
    ///
    /// ```
    /// # use std::collections::HashMap;
    /// # use superstep_core::{NodeError, Runtime};
    /// # async fn charge(_customer: &str, cents: u32) -> Result<u32, NodeError> { Ok(cents) }
    /// async fn charge_all(invoices: HashMap<String, u32>, rt: Runtime) -> Result<u32, NodeError> {
    ///     let mut total = 0;
    ///     for (customer, cents) in &invoices {
    ///         total += rt.task_with_key("charge", customer, charge(customer, *cents)).await?;
    ///     }
    ///     Ok(total)
    /// }
    /// # let invoices = HashMap::from([("c1".to_owned(), 40), ("c2".to_owned(), 2)]);
    /// # assert_eq!(superstep_core::block_on(charge_all(invoices, Runtime::builder(()).build())).unwrap(), 42);
    /// ```
    ///
    /// # Errors
    ///
    /// The errors of `task`, where a repeated call is one with the same `name` and an equal `key`.
    pub fn task_with_key<K, T, F>(
        &self,
        name: &str,
        key: K,
        future: F,
    ) -> impl Future<Output = Result<T, NodeError>> + use<K, T, F>
    where
        K: Serialize,
        T: Serialize + DeserializeOwned,
        F: Future<Output = Result<T, NodeError>>,
    {
        let call = fingerprint_key(name, &key).and_then(|fingerprint| self.register_task(name, Some(fingerprint)));
        run_durable_task(call, future)
    }

    /// A key that lets an external service detect a repeated request.
    ///
    /// The key is the same each time that this task runs, and differs from the key of every other task. Each
    /// [durable task](Self::task) and each [retry scope](Self::retry_scope) has its own key. Read it inside the task's
    /// future: an argument of `task` is evaluated before the task exists, and gets the key of the surrounding code. If
    /// that key is read before each of two durable tasks, the second one fails.
    pub fn idempotency_key(&self) -> Uuid {
        let context = self.find_innermost();
        let mut calls = context.lazy_data().calls.lock();
        if find_current_task().is_some() {
            calls.key_reads.add_read();
        } else {
            calls.key_reads.add_detached_read();
        }
        drop(calls);
        context.derive_id(context.call_key())
    }

    /// Returns the [idempotency key](Self::idempotency_key), for a library that only derives other keys from it.
    #[doc(hidden)]
    pub fn peek_idempotency_key(&self) -> Uuid {
        let context = self.find_innermost();
        context.derive_id(context.call_key())
    }

    fn register_task(&self, name: &str, key_fingerprint: Option<Uuid>) -> Result<DurableCall, NodeError> {
        let link = self.find_innermost().register_named_call(CallKind::DurableTask, name, key_fingerprint)?;
        let is_key_read = link.context.lazy_data().calls.lock().key_reads.take_reads();
        if is_key_read {
            claim_surrounding_key(&link)?;
        }
        Ok(DurableCall::new(link))
    }
}

async fn run_durable_task<T>(
    call: Result<DurableCall, NodeError>,
    future: impl Future<Output = Result<T, NodeError>>,
) -> Result<T, NodeError>
where
    T: Serialize + DeserializeOwned,
{
    let mut call = call?;
    call.start().await?;
    let context = call.link().create_child_context();
    let result = match context.find_record(context.call_key()) {
        Ok(Some(stored)) => decode_result(&stored),
        Ok(None) => run_and_store(&call, &context, future).await,
        Err(error) => Err(error.into()),
    };
    if result.is_ok() {
        call.link().mark_effect();
    }
    end_call(call, &context, result)
}

/// Ends `call`, which ran in `context`, and passes its exports or its failure to the calling context.
pub(super) fn end_call<T>(
    mut call: DurableCall,
    context: &TaskContext,
    result: Result<(T, Vec<Export>), NodeError>,
) -> Result<T, NodeError> {
    match result {
        Ok((value, exports)) => {
            call.end();
            call.link().forward_exports(exports);
            Ok(value)
        }
        Err(error) if error.is::<Interrupted>() && call.link().context.is_paused() => {
            call.end();
            Err(error)
        }
        Err(error) => Err(call.fail(context.finish_with_error(error))),
    }
}

/// Runs the future of a durable task in its `context`, and saves the result.
pub(super) async fn run_and_store<T>(
    call: &DurableCall,
    context: &TaskContext,
    future: impl Future<Output = Result<T, NodeError>>,
) -> Result<(T, Vec<Export>), NodeError>
where
    T: Serialize + DeserializeOwned,
{
    let recorder = context.run_scope().recorder.as_ref();
    if let Some(recorder) = recorder {
        // If this process was suspended, another one may have taken over the thread in the meantime.
        recorder.confirm_claim().await.map_err(Error::from)?;
    }
    let result = context.scope(future).await;
    let exports = context.take_signals().map_err(|_| Interrupted)?;
    let mut value = result?;
    let is_key_read = call.link().context.lazy_data().calls.lock().key_reads.take_detached_read();
    if is_key_read {
        claim_surrounding_key(call.link())?;
    }
    if context.can_replay() {
        let encoded_exports = exports.iter().map(Export::encode).collect::<Result<_, _>>()?;
        // The caller gets the decoded value, so that it sees exactly what a replay would return.
        let (encoded_value, decoded_value) = value::round_trip(&value)?;
        value = decoded_value;
        let stored: StoredResult = (encoded_value, encoded_exports);
        context.store_record(context.call_key().into(), value::encode(&stored)?)?;
    }
    if let Some(recorder) = recorder {
        recorder.save().await.map_err(Error::from)?;
    }
    Ok((value, exports))
}

pub(super) fn decode_result<T: DeserializeOwned>(stored: &[u8]) -> Result<(T, Vec<Export>), NodeError> {
    let (encoded_value, encoded_exports): StoredResult = value::decode(stored)?;
    let exports = encoded_exports.iter().map(|bytes| Export::decode(bytes)).collect::<Result<_, _>>()?;
    Ok((value::decode(&encoded_value)?, exports))
}

/// Makes the durable task of `link` the only one that may send the idempotency key of the context around it.
fn claim_surrounding_key(link: &ParentLink) -> Result<()> {
    let context = &link.context;
    // In a step that format 1 planned, two such tasks may already have run. The step must still be able to finish.
    if context.has_positional_calls() {
        return Ok(());
    }
    // The owner is also stored, because a replay may reach the tasks in another order.
    let record_key = format_smolstr!("{KEY_OWNER_PREFIX}{}", context.call_key());
    let stored_owner = context.find_record(&record_key)?;
    let owner = context.lazy_data().calls.lock().key_reads.owner.get_or_insert_with(|| link.call_key.clone()).clone();
    match stored_owner {
        None if owner == link.call_key => context.store_record(record_key, Bytes::copy_from_slice(owner.as_bytes())),
        Some(stored_owner) if stored_owner == link.call_key.as_bytes() => Ok(()),
        _ => Err(describe_shared_key()),
    }
}

fn describe_shared_key() -> Error {
    Error::Misuse(
        "two durable tasks would send the same idempotency key, because `idempotency_key()` was called outside their \
         futures or in `tokio::spawn`; call it inside the task: `rt.task(name, async { send(rt.idempotency_key()).await })`"
            .to_owned(),
    )
}

/// Calls [`TaskContext::task`] on the current task, for code that has no [`Runtime`](crate::Runtime) argument.
///
/// # Errors
///
/// The errors of that method, and [`Error::OutsideRun`] if the caller is not in a run.
pub fn task<T, F>(name: &str, future: F) -> impl Future<Output = Result<T, NodeError>> + use<T, F>
where
    T: Serialize + DeserializeOwned,
    F: Future<Output = Result<T, NodeError>>,
{
    let durable_task = require_current_task("task").map(|context| context.task(name, future));
    async move { durable_task?.await }
}

/// Calls [`TaskContext::task_with_key`] on the current task, for code that has no [`Runtime`](crate::Runtime) argument.
///
/// # Errors
///
/// The errors of that method, and [`Error::OutsideRun`] if the caller is not in a run.
pub fn task_with_key<K, T, F>(
    name: &str,
    key: K,
    future: F,
) -> impl Future<Output = Result<T, NodeError>> + use<K, T, F>
where
    K: Serialize,
    T: Serialize + DeserializeOwned,
    F: Future<Output = Result<T, NodeError>>,
{
    let durable_task = require_current_task("task_with_key").map(|context| context.task_with_key(name, key, future));
    async move { durable_task?.await }
}
