//! The inbox of every project, once or live.
//!
//! However many pages are open, each project is read once a change, and not at all while none is.

use std::convert::Infallible;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use axum::Extension;
use axum::extract::State;
use axum::response::IntoResponse;
use axum::response::sse::{Event, KeepAlive, Sse};
use futures_util::future::join_all;
use futures_util::stream;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::json;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{MissedTickBehavior, interval, sleep, timeout};

use super::approvals::RequestRow;
use super::sessions::SessionRow;
use crate::approvals::api::{ApprovalFilter, ApprovalKind, ApprovalStatus, ListApprovals};
use crate::base::{Code, Problem, Result, SessionId, locked};
use crate::client::projects::Project;
use crate::client::{Feed, Handle};
use crate::devices::api::{Device, ListDevices};
use crate::http::Server;
use crate::http::guard::Visitor;
use crate::http::projects::core_of;
use crate::http::reply::{Reply, ok};
use crate::sessions::api::ListInbox;
use crate::supervisor::api::{Pace, Topic};

/// Of each project.
const MOST_REQUESTS: usize = 200;
const MOST_SESSIONS: usize = 50;
/// Between two reads of a busy project.
const BREATH: Duration = Duration::from_millis(20);
/// How often running turns and revoked devices are looked at.
const TICK: Duration = Duration::from_millis(500);
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Default, Serialize, JsonSchema)]
pub struct Inbox {
    projects: Vec<ProjectRow>,
    /// Those that wait: the oldest first, and proposals last.
    approvals: Vec<RequestRow>,
    /// Those that need a person first, then those at work.
    sessions: Vec<SessionRow>,
}

#[derive(Serialize, JsonSchema)]
struct ProjectRow {
    name: String,
    /// Whether it has yet to answer.
    loading: bool,
    /// Why it has no rows.
    problem: Option<Problem>,
}

/// How far the timeline of a session at work has come.
#[derive(Clone, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Activity {
    project: String,
    session_id: SessionId,
    last_event_id: u64,
}

/// One project's share of the inbox.
#[derive(Clone, PartialEq)]
struct Part {
    approvals: Vec<RequestRow>,
    sessions: Vec<SessionRow>,
    activity: Vec<Activity>,
}

/// In the order of the projects. One that has not answered has none.
type Parts = Vec<Option<Result<Part>>>;

async fn read_part(project: &Project) -> Result<Part> {
    let (name, core) = (&project.name, core_of(project).await?);
    let status = Some(ApprovalStatus::Pending);
    let filter = ApprovalFilter { status, limit: Some(MOST_REQUESTS), ..Default::default() };
    let (approvals, sessions) = tokio::try_join!(
        core.ask(ListApprovals { filter }),
        core.ask(ListInbox { limit: MOST_SESSIONS, archived: false }),
    )?;
    let activity = sessions.iter().filter(|it| it.is_busy()).map(|it| Activity {
        project: name.clone(),
        session_id: it.id.clone(),
        last_event_id: it.last_event_id,
    });
    Ok(Part {
        activity: activity.collect(),
        approvals: approvals.iter().map(|it| RequestRow::of(name, it)).collect(),
        sessions: sessions.iter().map(|it| SessionRow::of(name, it)).collect(),
    })
}

impl Inbox {
    /// Each project keeps its own order, and they take turns. Their clocks cannot be compared.
    fn of(projects: &[Project], parts: &Parts) -> Self {
        let (mut inbox, mut approvals, mut sessions) = (Self::default(), Vec::new(), Vec::new());
        for (project, part) in projects.iter().zip(parts) {
            let problem = part.as_ref().and_then(|part| part.as_ref().err().cloned());
            let name = project.name.clone();
            inbox.projects.push(ProjectRow { name, loading: part.is_none(), problem });
            if let Some(Ok(part)) = part {
                approvals.extend(part.approvals.iter().enumerate());
                sessions.extend(part.sessions.iter().enumerate());
            }
        }
        approvals.sort_by_key(|(place, it)| (it.kind == ApprovalKind::Proposal, *place));
        sessions.sort_by_key(|(place, it)| {
            (it.needs.is_none(), it.needs, !it.status.is_live(), *place)
        });
        inbox.approvals = approvals.into_iter().map(|(_, row)| row.clone()).collect();
        inbox.sessions = sessions.into_iter().map(|(_, row)| row.clone()).collect();
        inbox
    }
}

pub async fn read(State(server): State<Server>) -> Reply {
    let parts = join_all(server.projects.iter().map(read_in_time)).await;
    Ok(ok(Inbox::of(&server.projects, &parts)))
}

async fn read_in_time(project: &Project) -> Option<Result<Part>> {
    Some(timeout(PATIENCE, read_part(project)).await.unwrap_or_else(|_| {
        Err(Problem::new(Code::ConnectionLost, "It has not answered in 10 seconds"))
    }))
}

/// What every open page is told.
#[derive(Clone, Default)]
struct News {
    /// Each is a frame's data, and is replaced only by a different one.
    inbox: Arc<str>,
    activity: Arc<str>,
    devices: Vec<Device>,
}

/// Follows the projects until the last page lets go of it.
struct Watching {
    news: watch::Receiver<News>,
    _tasks: JoinSet<()>,
}

#[derive(Clone, Default)]
pub struct Watch(Arc<Mutex<Weak<Watching>>>);

impl Watch {
    fn join(&self, server: &Server) -> Arc<Watching> {
        let mut shared = locked(&self.0);
        shared.upgrade().unwrap_or_else(|| {
            let (parts, changes) = watch::channel(vec![None; server.projects.len()]);
            let ((publisher, news), mut tasks) = (watch::channel(News::default()), JoinSet::new());
            for (place, project) in server.projects.iter().enumerate() {
                tasks.spawn(follow_project(project.clone(), place, parts.clone()));
            }
            tasks.spawn(publish(server.clone(), changes, publisher));
            let watching = Arc::new(Watching { news, _tasks: tasks });
            *shared = Arc::downgrade(&watching);
            watching
        })
    }
}

async fn follow_project(project: Project, place: usize, parts: watch::Sender<Parts>) {
    let tell = |part: Result<Part>| {
        parts.send_if_modified(|parts| parts[place].replace(part) != parts[place]);
    };
    loop {
        let Err(problem) = follow_until_it_fails(&project, &tell).await;
        tell(Err(problem));
        sleep(Duration::from_secs(2)).await;
    }
}

async fn follow_until_it_fails(
    project: &Project,
    tell: &impl Fn(Result<Part>),
) -> Result<Infallible> {
    let mut feed = Feed::new(&core_of(project).await?, &[Topic::Store], Pace::Idle);
    loop {
        if !feed.changed().await?.is_empty() {
            tell(Ok(read_part(project).await?));
            sleep(BREATH).await;
        }
    }
}

async fn publish(server: Server, mut parts: watch::Receiver<Parts>, news: watch::Sender<News>) {
    let mut ticks = interval(TICK);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        let is_tick = tokio::select! {
            Ok(()) = parts.changed() => false,
            _ = ticks.tick() => true,
        };
        let (inbox, activity) = {
            let parts = parts.borrow_and_update();
            let busy = parts.iter().flatten().flatten().flat_map(|part| &part.activity);
            let has_begun = parts.iter().any(Option::is_some);
            (
                has_begun.then(|| json!(Inbox::of(&server.projects, &parts)).to_string()),
                (has_begun && is_tick).then(|| json!(Vec::from_iter(busy)).to_string()),
            )
        };
        let mut next = news.borrow().clone();
        let renew = |old: &mut Arc<str>, new: Option<String>| {
            new.filter(|new| *new != **old).map(|new| *old = new.into()).is_some()
        };
        let is_new = renew(&mut next.inbox, inbox) | renew(&mut next.activity, activity);
        if is_new || is_tick {
            let devices = paired(&server.core).await;
            if is_new || devices != next.devices {
                news.send_replace(News { devices, ..next });
            }
        }
    }
}

/// While the devices cannot be read, there are none.
async fn paired(core: &Handle) -> Vec<Device> {
    core.ask(ListDevices).await.unwrap_or_default()
}

/// One open page.
struct Follower {
    core: Handle,
    device: Option<Device>,
    news: watch::Receiver<News>,
    told: [Arc<str>; 2],
    _watching: Arc<Watching>,
}

impl Follower {
    /// Ends once its device has been revoked.
    async fn next(mut self) -> Option<(Result<Event, Infallible>, Self)> {
        loop {
            let News { inbox, activity, devices } = self.news.borrow_and_update().clone();
            if let Some(own) = &self.device {
                let holds = |devices: &[Device]| devices.iter().any(|it| it.is(own));
                // It may have been paired since the news was made.
                if !holds(&devices) && !holds(&paired(&self.core).await) {
                    return None;
                }
            }
            for (place, (name, data)) in
                [("inbox", inbox), ("activity", activity)].into_iter().enumerate()
            {
                if !data.is_empty() && !Arc::ptr_eq(&data, &self.told[place]) {
                    let frame = Event::default().event(name).data(&data);
                    self.told[place] = data;
                    return Some((Ok(frame), self));
                }
            }
            self.news.changed().await.ok()?;
        }
    }
}

pub async fn follow(State(server): State<Server>, Extension(visitor): Extension<Visitor>) -> Reply {
    let watching = server.watch.join(&server);
    let follower = Follower {
        core: server.core,
        device: visitor.device().cloned(),
        news: watching.news.clone(),
        told: Default::default(),
        _watching: watching,
    };
    let frames =
        Sse::new(stream::unfold(follower, Follower::next)).keep_alive(KeepAlive::default());
    // Otherwise nginx holds the frames back.
    Ok(([("x-accel-buffering", "no")], frames).into_response())
}
