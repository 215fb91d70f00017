//! Opening a session, and where its plans start.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use deltawire_proto::spark::connect as spark;
use deltawire_proto::spark::connect::analyze_plan_request::Analyze;
use deltawire_proto::spark::connect::analyze_plan_response::Result as Analysis;
use deltawire_proto::spark::connect::command::CommandType;
use deltawire_proto::spark::connect::execute_plan_response::ResponseType;
use deltawire_proto::spark::connect::interrupt_request::{Interrupt, InterruptType};
use deltawire_proto::spark::connect::plan::OpType;
use deltawire_proto::spark::connect::relation::RelType;
use tonic::transport::Channel;

use crate::streaming::{StreamReader, Streams};
use crate::transport::{self, Connection, Execution, Url, encoded, request};
use crate::tree::{Children, Tree};
use crate::{Catalog, DataFrame, Error, Progress, Reader, Result, Settings, Sql};

const URL_VARIABLE: &str = "SPARK_REMOTE";

/// A session on a server, with its own settings, temporary views and current database.
///
/// Clones share the session. All calls need a Tokio runtime.
#[derive(Clone)]
pub struct Session {
    pub(crate) connection: Arc<Connection>,
    tags: Vec<String>,
    on_progress: Option<Arc<dyn Fn(Progress) + Send + Sync>>,
}

/// Opens a [`Session`] with other than the usual options.
#[must_use]
pub struct SessionBuilder {
    url: String,
    channel: Option<Channel>,
    open_timeout: Duration,
    reconnect_for: Duration,
}

impl SessionBuilder {
    /// Talks over this channel, in place of one to the URL's host.
    pub fn channel(self, channel: Channel) -> Self {
        Self { channel: Some(channel), ..self }
    }

    /// How long a server that accepts the connection may take to open the session. 30 seconds
    /// unless set.
    pub fn open_timeout(self, open_timeout: Duration) -> Self {
        Self { open_timeout, ..self }
    }

    /// How long a call keeps trying to resume after its connection breaks. 3 seconds unless set.
    pub fn reconnect_for(self, reconnect_for: Duration) -> Self {
        Self { reconnect_for, ..self }
    }

    /// Opens the session.
    pub async fn connect(self) -> Result<Session> {
        let url = Url::parse(&self.url)?;
        let channel = self.channel.map_or_else(|| transport::channel(&url), Ok)?;
        let connection = Connection::new(url, channel, self.reconnect_for);
        let analyze = Some(Analyze::SparkVersion(Default::default()));
        let request = encoded(&request!(connection, AnalyzePlanRequest { analyze }));
        let greeting = connection.call_once::<spark::AnalyzePlanResponse>("AnalyzePlan", request);
        let unreachable = |cause| Error::Unreachable { address: connection.address.clone(), cause };
        let id = match tokio::time::timeout(self.open_timeout, greeting).await {
            Ok(Ok(answer)) => answer.server_side_session_id,
            Ok(Err(status)) => {
                let error = Error::from_status(&status);
                let is_refusal =
                    error.condition().is_some() || error.kind() == Some(crate::ErrorKind::Denied);
                let cause = transport::root_cause(&status);
                return Err(if is_refusal { error } else { unreachable(cause) });
            }
            Err(_) => return Err(unreachable(format!("silent for {:?}", self.open_timeout))),
        };
        if !id.is_empty() {
            connection.server_session_id.get_or_init(|| id);
        }
        Ok(Session { connection: Arc::new(connection), tags: Vec::new(), on_progress: None })
    }
}

impl Session {
    /// Opens a session at a URL such as `sc://host:15002/;use_ssl=true;token=SECRET`.
    ///
    /// The parameters are `token`, `use_ssl`, `user_id`, `user_agent` and `session_id`; any other
    /// is sent as a header. A token switches TLS on, unless the host is `localhost`.
    pub async fn connect(url: &str) -> Result<Self> {
        Self::builder(url).connect().await
    }

    /// Opens a session at the URL in `SPARK_REMOTE`.
    pub async fn from_env() -> Result<Self> {
        let unset = |_| Error::InvalidUrl(format!("{URL_VARIABLE} is not set"));
        Self::connect(&std::env::var(URL_VARIABLE).map_err(unset)?).await
    }

    /// Like [`Self::connect`], with options.
    pub fn builder(url: &str) -> SessionBuilder {
        SessionBuilder {
            url: url.to_owned(),
            channel: None,
            open_timeout: Duration::from_secs(30),
            reconnect_for: Duration::from_secs(3),
        }
    }

    /// The session's id, with which a URL's `session_id` joins it.
    pub fn id(&self) -> &str {
        &self.connection.session_id
    }

    /// A SQL statement, which is sent when it is awaited. See [`Sql`].
    pub fn sql(&self, text: impl Into<String>) -> Sql {
        Sql::new(self, text.into())
    }

    /// The rows of a table or view.
    pub fn table(&self, name: &str) -> DataFrame {
        self.read().table(name)
    }

    /// One column `id` with these numbers.
    pub fn range(&self, ids: std::ops::Range<i64>) -> DataFrame {
        let (start, end) = (Some(ids.start), ids.end);
        self.plan(|_| RelType::Range(spark::Range { start, end, step: 1, num_partitions: None }))
    }

    /// Reads files or tables, with options.
    pub fn read(&self) -> Reader {
        Reader::new(self)
    }

    /// Reads a table or a folder as a stream.
    pub fn read_stream(&self) -> StreamReader {
        StreamReader::new(self)
    }

    /// The session's streaming queries.
    pub fn streams(&self) -> Streams<'_> {
        Streams(self)
    }

    /// Databases, tables and views.
    pub fn catalog(&self) -> Catalog<'_> {
        Catalog(self)
    }

    /// The session's settings.
    pub fn settings(&self) -> Settings<'_> {
        Settings(self)
    }

    /// The version of Spark that the server speaks.
    pub async fn version(&self) -> Result<String> {
        let question = Tree::leaf(Some(Analyze::SparkVersion(Default::default())));
        match self.connection.analyze(question).await? {
            Analysis::SparkVersion(answer) => Ok(answer.version),
            _ => Err(Error::missing("a version")),
        }
    }

    /// The same session, where each operation reports how far it has got.
    #[must_use]
    pub fn with_progress(&self, report: impl Fn(Progress) + Send + Sync + 'static) -> Self {
        Self { on_progress: Some(Arc::new(report)), ..self.clone() }
    }

    /// The same session, where each operation carries a tag for [`Self::interrupt_tag`].
    #[must_use]
    pub fn with_tag(&self, tag: impl Into<String>) -> Self {
        let mut tagged = self.clone();
        tagged.tags.push(tag.into());
        tagged
    }

    /// Interrupts every running operation of the session, and counts them.
    pub async fn interrupt_all(&self) -> Result<usize> {
        self.interrupt(InterruptType::All, None).await
    }

    /// Interrupts the running operations that carry a tag, and counts them.
    pub async fn interrupt_tag(&self, tag: &str) -> Result<usize> {
        self.interrupt(InterruptType::Tag, Some(Interrupt::OperationTag(tag.to_owned()))).await
    }

    /// Ends the session, also for its clones. Otherwise the server ends it once it has been idle.
    pub async fn close(self) -> Result<()> {
        let connection = &self.connection;
        let request = spark::ReleaseSessionRequest {
            session_id: connection.session_id.clone(),
            user_context: Some(connection.user()),
            client_type: Some(connection.client_type()),
            allow_reconnect: false,
        };
        let _: spark::ReleaseSessionResponse =
            connection.call("ReleaseSession", encoded(&request)).await?;
        Ok(())
    }

    async fn interrupt(&self, kind: InterruptType, interrupt: Option<Interrupt>) -> Result<usize> {
        let request =
            request!(self.connection, InterruptRequest { interrupt_type: kind.into(), interrupt });
        let answer: spark::InterruptResponse =
            self.connection.call("Interrupt", encoded(&request)).await?;
        Ok(answer.interrupted_ids.len())
    }

    pub(crate) fn plan(&self, make: impl FnOnce(&mut Children) -> RelType) -> DataFrame {
        DataFrame::new(self.clone(), make)
    }

    pub(crate) fn start(&self, operation: Tree<Option<OpType>>) -> Result<Execution> {
        let plan = operation.map(|op_type| spark::Plan { op_type });
        Execution::new(&self.connection, plan, self.tags.clone())
    }

    /// The next response that is not progress.
    pub(crate) async fn next(&self, execution: &mut Execution) -> Result<Option<ResponseType>> {
        loop {
            match (execution.next().await?, &self.on_progress) {
                (Some(ResponseType::ExecutionProgress(stages)), Some(report)) => {
                    report(Progress::new(&stages));
                }
                (Some(ResponseType::ExecutionProgress(_)), None) => {}
                (other, _) => return Ok(other),
            }
        }
    }

    /// Runs a command to its end. SQL answers with the plan of its rows.
    pub(crate) async fn run(
        &self,
        command: Tree<Option<CommandType>>,
    ) -> Result<Option<spark::Relation>> {
        let rows = |response| match response {
            ResponseType::SqlCommandResult(result) => result.relation,
            _ => None,
        };
        self.run_for(command, rows).await
    }

    /// Runs a command to its end, and gives the last answer that `pick` finds.
    pub(crate) async fn run_for<T>(
        &self,
        command: Tree<Option<CommandType>>,
        pick: impl Fn(ResponseType) -> Option<T>,
    ) -> Result<Option<T>> {
        let wrap = |command_type| Some(OpType::Command(spark::Command { command_type }));
        let mut execution = self.start(command.map(wrap))?;
        let mut answer = None;
        while let Some(response) = self.next(&mut execution).await? {
            answer = pick(response).or(answer);
        }
        Ok(answer)
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Session {} at {}", self.id(), self.connection.address)
    }
}
