//! A plain async function as a durable workflow.

use std::{fmt, sync::Arc};

use serde::{Deserialize, Serialize};

use crate::{
    CompileError, Error, Graph, NodeName, NodeOptions, NodeResult, Outcome, Result, Runtime, RuntimeBuilder, START,
    State, StateGraph, TaskContext, state::Storable,
};

/// A graph that runs one function from `I` to `O`. [`StateGraph::entrypoint`] creates it. Its output is `None` until the
/// function returns.
pub type Workflow<I, O, C = ()> = Graph<WorkflowState<I, O>, C, I, Option<O>>;

impl<I, O, C> StateGraph<WorkflowState<I, O>, C>
where
    I: Storable + Clone + Send + Sync + 'static,
    O: Storable + Clone + Send + Sync + 'static,
    C: Send + Sync + 'static,
{
    /// Compiles a graph whose only node is `function`, for control flow that is simpler as loops and branches than as
    /// edges.
    ///
    /// After a pause, a failure or a crash, the function runs again from its start. Each finished
    /// [`task`](TaskContext::task) returns its recorded result, and each answered [`interrupt`](TaskContext::interrupt)
    /// returns its answer. Compute every other value that can differ between runs, such as the time, in a durable task.
    ///
    /// ```
    /// use superstep_core::{MemoryCheckpointer, NodeError, Resume, Runtime, StateGraph, block_on};
    ///
    /// async fn publish(topic: String, rt: Runtime) -> Result<Option<String>, NodeError> {
    ///     let draft = rt.task("draft", async { Ok(format!("All about {topic}")) }).await?;
    ///     let approved: bool = rt.interrupt(&draft)?;
    ///     Ok(approved.then_some(draft))
    /// }
    ///
    /// let workflow = StateGraph::new().checkpointer(MemoryCheckpointer::new()).entrypoint("publish", publish)?;
    ///
    /// let paused = block_on(workflow.invoke("owls", "post-1"))?;
    /// let answer = Resume::answer(paused.interrupts()[0].id, true);
    /// assert_eq!(block_on(workflow.resume(answer, "post-1"))?.returned()?.as_deref(), Some("All about owls"));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// The same as for [`compile`](Self::compile).
    pub fn entrypoint<F, Fut>(self, name: impl Into<NodeName>, function: F) -> Result<Workflow<I, O, C>, CompileError>
    where
        F: FnOnce(I, Runtime<C>) -> Fut + Clone + Send + Sync + 'static,
        Fut: Future<Output: NodeResult<O>> + Send + 'static,
    {
        let name = name.into();
        let node = |state: Arc<WorkflowState<I, O>>, runtime| async move {
            let input = state.input().ok_or("the workflow has no input; start it with `invoke`")?.clone();
            Ok(WorkflowState::update().output(Present { value: function(input, runtime).await.into_result()? }))
        };
        // The graph and its node have the same name, so a former name of the graph is also one of the node.
        let aliases = self.aliases.clone();
        let builder = self.configure(name.clone(), |node| aliases.into_iter().fold(node, NodeOptions::alias));
        let graph = builder.name(name.clone()).node(name.clone(), node).edge(START, name).compile()?;
        Ok(graph.with_input().with_output())
    }
}

impl<O: Clone> Outcome<Option<O>> {
    /// Returns the value that the function of a [`Workflow`] returned.
    ///
    /// # Errors
    ///
    /// The errors of [`finished`](Self::finished), and an error if a state update ended the run before the function
    /// returned.
    pub fn returned(self) -> Result<O> {
        let output = Arc::unwrap_or_clone(self.finished()?);
        output.ok_or_else(|| Error::Misuse("the workflow ended before its function returned a value".into()))
    }
}

impl TaskContext {
    /// In a [`Workflow`], returns the output of the thread's last finished run, or `None` if no run has finished.
    ///
    /// # Errors
    ///
    /// If the stored output cannot be decoded as an `O`.
    pub fn previous_output<O: Storable + Clone + Send + Sync + 'static>(&self) -> Result<Option<O>> {
        let previous = self.previous::<OutputOnly<O>>()?;
        Ok(previous.and_then(|previous| Some(Arc::unwrap_or_clone(previous).output?.value)))
    }
}

impl<C> RuntimeBuilder<C> {
    /// Sets the value that [`previous_output`](TaskContext::previous_output) returns.
    pub fn previous_output<O: Storable + Clone + Send + Sync + 'static>(self, value: O) -> Self {
        self.previous(OutputOnly { output: Some(Present { value }) })
    }
}

/// The state of a [`Workflow`]: the input of its latest run, and the output after the function has returned.
#[derive(State, Clone)]
// Each run replaces both values, and users cannot add attributes to this type when theirs change.
#[state(retired = "input.*", retired = "output.*")]
pub struct WorkflowState<I, O> {
    input: Option<Present<I>>,
    output: Option<Present<O>>,
}

/// Reads the output of a stored [`WorkflowState`] without knowing the type of its input.
#[derive(State, Clone)]
#[state(retired = "input", retired = "output.*")]
struct OutputOnly<O> {
    output: Option<Present<O>>,
}

/// Distinguishes a value that is stored as null, such as `()` or `None`, from an absent value.
#[derive(Clone, Serialize, Deserialize)]
struct Present<T> {
    #[serde(rename = "value")]
    value: T,
}

impl<I, O> WorkflowState<I, O> {
    /// The argument of the function in the latest run.
    pub fn input(&self) -> Option<&I> {
        self.input.as_ref().map(|input| &input.value)
    }

    /// The return value of the function, or `None` until it has returned.
    pub fn output(&self) -> Option<&O> {
        self.output.as_ref().map(|output| &output.value)
    }
}

/// Sets the input of a new run, and clears the output of the previous run.
impl<I, O> From<I> for WorkflowStateUpdate<I, O>
where
    I: Storable + Clone + Send + Sync + 'static,
    O: Storable + Clone + Send + Sync + 'static,
{
    fn from(value: I) -> Self {
        Self { input: Some(Some(Present { value })), output: Some(None) }
    }
}

impl<I, O: Clone> From<&WorkflowState<I, O>> for Option<O> {
    fn from(state: &WorkflowState<I, O>) -> Self {
        state.output().cloned()
    }
}

impl<I, O> Default for WorkflowState<I, O> {
    fn default() -> Self {
        Self { input: None, output: None }
    }
}

impl<O> Default for OutputOnly<O> {
    fn default() -> Self {
        Self { output: None }
    }
}

impl<I: fmt::Debug, O: fmt::Debug> fmt::Debug for WorkflowState<I, O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WorkflowState").field("input", &self.input()).field("output", &self.output()).finish()
    }
}
