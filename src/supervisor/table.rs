//! Every request: who may make it, and what answers it.

use serde_bytes::ByteBuf;

use super::adoption;
use super::api::*;
use super::keepers;
use super::operations::{self, Order};
use super::queue;
use super::serve::{Admitted, Served, dispatch_encoded};
use super::{
    changes, commit_message, doctor, follow_ups, gate, import, recovery, setup, start, steering,
    talk, trial, trust,
};
use crate::agents;
use crate::agents::api::*;
use crate::approvals;
use crate::approvals::api::*;
use crate::base::tasks::block_on;
use crate::base::{Problem, Result};
use crate::brain;
use crate::brain::api::*;
use crate::devices;
use crate::devices::api::*;
use crate::forges;
use crate::forges::api::*;
use crate::notices;
use crate::notices::api::*;
use crate::protocol::{Access, Channel, Context, Request};
use crate::runtimes;
use crate::runtimes::api::*;
use crate::sandboxes;
use crate::sandboxes::api::*;
use crate::services;
use crate::services::api::*;
use crate::sessions;
use crate::sessions::api::*;
use crate::tasks;
use crate::tasks::api::*;
use crate::usage;
use crate::usage::api::*;
use crate::worktrees;
use crate::worktrees::api::*;

macro_rules! table {
    (|$cx:ident, $channel:ident| $(
        $access:ident $(($action:literal))? $request:ident $({ $($fields:tt)* })? => $answer:expr;
    )+) => {
        $(impl Served for $request {
            const ACCESS: Access = Access::$access $(($action))?;

            #[allow(unused_variables, reason = "few requests use their channel")]
            fn handle(self, $cx: &Context, $channel: Channel<Self::Progress>, _: Admitted) -> Result<Self::Answer> {
                let Self { $($($fields)*)? } = self;
                $answer
            }
        })+

        pub(super) fn dispatch_named(cx: &Context, name: &str, request: &[u8], channel: Channel<ByteBuf>) -> Result<ByteBuf> {
            match name {
                $($request::NAME => dispatch_encoded::<$request>(cx, request, channel),)+
                _ => Err(Problem::usage(format!("This Anvil knows no request `{name}`"))),
            }
        }
    };
}

table! { |cx, channel|
    Read DescribeProject => Ok(setup::describe(cx));
    Read ReadCockpit => Ok(cx.settings.cockpit());
    Read ReadTitle => Ok(cx.title());
    Read CountWork => changes::counts(cx);
    Read AwaitChange { since, topics, pace } => changes::await_change(cx, since, topics, pace);
    Read ListWarnings => Ok(cx.settings.warnings());
    Read ListUntrusted => trust::untrusted(cx);
    Read ReadTestCommands => setup::test_commands(cx);
    Change Recover => recovery::recover(cx);
    Change Doctor => Ok(doctor::doctor(cx));
    Read WriteReport { checks } => Ok(doctor::report(cx, &checks));
    Person("trust files") TrustFiles { files } => trust::trust(cx, &files);
    Person("change the configuration") Init { test_command } => setup::init(cx, test_command.as_deref());
    Person("change the configuration") TryTests { line } => trial::try_tests(cx, &line, channel);
    Person("change the configuration") AllowTests => setup::allow_tests(cx);
    Person("change the configuration") ProposeMode => setup::propose_mode(cx, channel);
    Person("change the configuration") ChooseMode { mode } => setup::choose_mode(cx, mode);

    Read ListSessions { limit } =>
        cx.store.read(|tx| tx.newest_sessions(limit.unwrap_or(usize::MAX)));
    Read ListInbox { limit, archived } => cx.store.read(|tx| tx.inbox(limit, archived));
    Read FindSession { reference } => sessions::find(cx, &reference);
    Read ReadEvents { session, page } => sessions::events(cx, &session, page);
    Read ReadOn { session, after } => sessions::read_on(cx, &session, after);
    Read FindEvent { session, needle, places } =>
        sessions::find_event(cx, &session, &needle, &places);
    Read WhyUnsent { message } => cx.store.read(|tx| tx.why_unsent(message));
    Change AwaitSession { session, until } => steering::await_session(cx, &session, until, channel);
    Change StartSessions { start: request } => start::start(cx, &request);
    Change SendMessage { session, message } => follow_ups::say(cx, &session, &message);
    Change RetrySession { session } => follow_ups::retry(cx, &session);
    Change RenameSession { session, name } => sessions::rename(cx, &session, &name);
    Change ArchiveSession { session, archived } => sessions::archive(cx, &session, archived);
    Read ListDrafts => sessions::drafts(cx);
    Change SaveDraft { session, text } => sessions::save_draft(cx, &session, &text);
    Change SetModel { session, model } => steering::set_model(cx, &session, &model);
    Person("change a mode") SetMode { session, mode } => steering::set_mode(cx, &session, mode);
    Change StopSession { session } => steering::stop(cx, &session);

    Read ListTasks { only_waiting } => tasks::list(cx, only_waiting);
    Change AddTasks { start, after } => queue::add(cx, start, after.as_deref());
    Change ImportTasks { start, after } => queue::import(cx, start, after.as_deref());
    Change CancelTask { task } => queue::cancel(cx, &task);
    Change RetryTask { task, sequel } => queue::retry(cx, &task, &sequel);
    Change MoveTask { task, shift } => tasks::shift(cx, &task, shift);
    Change AwaitTasks => queue::await_tasks(cx, channel);

    Read ListApprovals { filter } => approvals::list(cx, &filter);
    Read ListAudited { filter } => approvals::list_audited(cx, &filter);
    Read FindApproval { reference } =>
        approvals::with_audit(cx, approvals::find(cx, &reference)?);
    Read OfferAlways { approval } =>
        approvals::always_offer(cx, &approval, worktrees::workplace_of);
    Read CheckRules { approval, text } =>
        approvals::own_rules(cx, &approval, &text, worktrees::workplace_of);
    Read ReadAudit { filter } => approvals::audit_entries(cx, &filter);
    Read VerifyAudit { head } => approvals::verify_audit(cx, head.as_deref());
    Read ListRules { session } => approvals::list_rules(cx, session.as_ref());
    Read ListRulesInForce => approvals::rules_in_force(cx);
    Read ListRuleWarnings => approvals::rule_warnings(cx);
    Read JudgeAction { session, mode, request } => {
        let workplace = worktrees::workplace_of(cx, session.as_ref())?;
        approvals::explain(cx, (session.as_ref(), mode), &workplace, &request)
    };
    Agent HasGate => gate::asks_over_socket(cx, &gate::asker(cx)?);
    Agent PassGate { arguments } => block_on(gate::pass(cx, &gate::asker(cx)?, &arguments, channel.stop));
    Change DeliverWebhook { reference } =>
        block_on(approvals::deliver_webhook(cx, approvals::find(cx, &reference)?));
    Person("import rules") ImportRules { dry_run } => import::import_rules(cx, dry_run);
    Person("reveal a request") RevealInput { approval } => approvals::reveal(cx, &approval);
    Person("decide an approval") DecideApprovals { approvals: ids, decision } =>
        gate::decide_and_resume(cx, &ids, &decision);
    Person("answer a question") AnswerApproval { approval, text, by } =>
        approvals::with_audit(cx, approvals::answer(cx, &approval, &text, by)?);
    Person("decide an approval") ApproveAlways { approval: id, rules, scope, decision } => {
        let places = worktrees::workplace_of;
        let approved = approvals::approve_always(cx, &id, &rules, scope, &decision, places)?;
        approvals::with_audit(cx, approved)
    };

    Read ListDevices => devices::list(cx);
    Read IdentifyDevice { token } => devices::identify(cx, &token);
    Read FindServer { port } => devices::find_server(cx, port);
    Person("tell devices where to go") NoteServer { url, port } => devices::note_server(cx, url, port);
    Person("pair a device") InviteDevice { name, read_only } => devices::invite(cx, &name, read_only);
    Person("pair a device") PairDevice { code } => devices::pair(cx, &code);
    Person("revoke a device") RevokeDevice { name } => devices::revoke(cx, &name);
    Person("speak for a device") SendFromDevice { session, text, by } =>
        follow_ups::say_from_device(cx, &session, &text, by.as_deref());
    Person("send a push message") TestNotices => notices::test(cx);

    Read ReadUsage { since } => usage::report(cx, since);

    Read ListRuntimes => runtimes::list(cx);
    Read ListModels { runtime } => runtimes::models(cx, &runtime);
    Read ListRuntimeVersions => runtimes::list_with_versions(cx);
    Person("enable or disable a runtime") SwitchRuntime { id, enabled } =>
        runtimes::set_enabled(cx, &id, enabled);

    Read CheckEngine => block_on(sandboxes::check_sandboxes(cx));
    Read ListSandboxes { past } => sandboxes::list(cx, past);
    Read FindSandbox { reference } => sandboxes::find(cx, &reference);
    Read ReportSandbox { sandbox, runs } => sandboxes::report(cx, &sandbox, runs);
    Read InspectSandbox { sandbox } => block_on(sandboxes::inspect(cx, &sandbox));
    Read MeasureSandbox { sandbox } => block_on(sandboxes::measure(cx, &sandbox));
    Read CompleteAllowance { granted } => sandboxes::sandbox_allowance(cx, granted);
    Change StartSandbox { start } => block_on(sandboxes::start(cx, start, channel));
    Change ExecInSandbox { sandbox, run } =>
        block_on(sandboxes::exec_in_sandbox(cx, &sandbox, &run, channel));
    Change RunThrowaway { owner, run } =>
        block_on(sandboxes::run_throwaway(cx, &owner, &run, channel));
    Change RunAgain { owner, sandbox } =>
        block_on(sandboxes::run_again(cx, &owner, &sandbox, channel));
    Change RunForAgent { agent, run, allowance } =>
        block_on(sandboxes::run_for_agent(cx, &agent, run, &allowance, channel));
    Change SuspendSandbox { sandbox } => block_on(sandboxes::suspend(cx, &sandbox));
    Change ResumeSandbox { sandbox } => block_on(sandboxes::resume(cx, &sandbox));
    Change TerminateSandbox { sandbox } => steering::terminate(cx, &sandbox);
    Change IssueToken { sandbox } => block_on(sandboxes::sandbox_token(cx, &sandbox));

    Read ListServices { session, name } => services::list(cx, session.as_ref(), name.as_deref());
    Read ReadServiceLog { session, name, after, bytes } => {
        let name = services::find(cx, &session, &name)?.name;
        Ok(services::read_log(cx, &session, &name, after, bytes))
    };
    Change StartServices { session, name } => keepers::start(cx, &session, name.as_deref());
    Change AwaitServices { session, names } => services::await_services(cx, &session, &names, channel);
    Change ReachService { session, name } => services::reach(cx, &session, &name, channel);
    Change StopServices { session, name } => services::stop(cx, &session, name.as_deref());

    Read ListWorktrees => worktrees::list(cx);
    Read ReportSession { session } => worktrees::report(&cx.looking(), &session);
    Read LocateWorktree { session } => worktrees::present_worktree(cx, &session);
    Person("take over a worktree") PrepareVisit { session, visit, front } =>
        super::visits::prepare(cx, &session, &visit, front);
    Read ReadStanding { session } => worktrees::standing(cx, &session);
    Read MeasureWorktrees { sessions } => worktrees::measure(&cx.looking(), sessions);
    Read PredictConflicts => worktrees::predict_conflicts(&cx.looking());
    Read ReadLive { session } => worktrees::live_changes(&cx.looking(), &session);
    Read CompareAttempts { sessions } => worktrees::compare(cx, &sessions);
    Read ListAdoptable => worktrees::list_adoptable(&cx.looking());
    Read ListUncommitted => worktrees::list_uncommitted(&cx.looking());
    Read ListFiles { session } => worktrees::list_files(cx, session.as_ref());
    Read ListCheckpoints { session } => worktrees::checkpoints(cx, &session);
    Read ReadReview { session } => worktrees::recorded_review(cx, &session, None);
    Read CheckReview { session } => worktrees::checked_review(&cx.looking(), &session);
    Read BindReview { session, tree, base } =>
        worktrees::bound_review(&cx.looking(), &session, tree.as_deref(), base.as_deref());
    Read ReadLastTurn { session } => worktrees::last_turn(&cx.looking(), &session);
    Read ReadBetween { from, to } =>
        worktrees::changed_files(&cx.looking(), &worktrees::between(&cx.looking(), &from, &to)?);
    Read ReadFileDiff { file, options } => worktrees::file_diff(&cx.looking(), &file, options);
    Read ReadMaskedDiff { session, file } =>
        worktrees::masked_diff(&agents::for_session(cx, &session).looking(), &file);
    Read ReadPatch { session, ends, only, lists_files } =>
        worktrees::read_patch(&cx.looking(), &session, &ends, &only, lists_files);
    Read ReadNotes { session, on } => {
        let marks = worktrees::reviewed_marks(cx, &session)?;
        Ok((marks, worktrees::list_comments(&cx.looking(), &session, on.as_ref())?))
    };
    Read ProposeCommit { session, request } => worktrees::propose_commit(&cx.looking(), &session, &request);
    Change AskForMessage { session, request } => commit_message::ask(cx, &session, &request, channel);
    Read ListLeftovers { session } => worktrees::list_leftovers(&cx.looking(), &session);
    Read ListRivalLeftovers { session } => worktrees::leftovers_of_rivals(&cx.looking(), &session);
    Change SavePatch { trees, only, file } => worktrees::save_patch(&cx.looking(), &trees, &only, &file);
    Change MarkReviewed { session, file, reviewed } =>
        worktrees::set_reviewed(cx, &session, &file, reviewed);
    Change AddComment { session, on, place, text } => {
        let cx = &agents::for_session(cx, &session);
        worktrees::add_comment(&cx.looking(), &session, on.as_ref(), &place, &text)
    };
    Change EditComment { session, comment, text } =>
        worktrees::edit_comment(cx, &session, comment, &text);
    Change DeleteComment { session, comment } => worktrees::delete_comment(cx, &session, comment);
    Change SendReview { session } => steering::send_review(cx, &session);
    Change AskToFix { session } => steering::ask_to_fix(cx, &session);
    Change Harvest { session } => {
        let () = operations::run(cx, &session, &Order::Harvest, channel)?;
        worktrees::recorded_report(cx, &session)
    };
    Change UpdateWorktree { session, onto, asks_agent } =>
        operations::run(cx, &session, &Order::Update { onto, asks_agent }, channel);
    Change Restore { session } => {
        let warnings = operations::run(cx, &session, &Order::Restore, channel)?;
        Ok((worktrees::require_worktree(cx, &session)?, warnings))
    };
    Person("adopt a worktree") Adopt { request } => adoption::adopt(cx, &request, channel);
    Person("rewind a worktree") Rewind { session, to } =>
        operations::run(cx, &session, &Order::Rewind(to), channel);
    Person("drop a change") DropChanges { session, request } =>
        operations::run(cx, &session, &Order::Drop(request), channel);
    Person("integrate a worktree") Integrate { session, request } =>
        operations::run(cx, &session, &Order::Integrate(request), channel);
    Person("integrate a worktree") IntegrateAll { queue } =>
        super::landing_queue::integrate_all(cx, queue, channel);
    Person("undo an integration") UndoIntegration { session, by, may_prompt } => {
        let cx = &agents::for_session(cx, &session);
        worktrees::undo(cx, &session, by.as_deref(), may_prompt)
    };
    Person("discard a worktree") DiscardWorktree { session } => worktrees::discard(cx, &session);
    Person("discard a worktree") KeepAttempt { session } => worktrees::keep_attempt(cx, &session);
    Person("remove worktrees") PlanCollection => worktrees::collect(cx, &tasks::needed(cx)?, true);
    Person("remove worktrees") CollectWorktrees => worktrees::collect(cx, &tasks::needed(cx)?, false);

    Read ProposePublication { session } => forges::propose(&cx.looking(), &session);
    Read ListFeedback { session } => forges::list_feedback(cx, &session);
    Change RefreshPullRequest { session } => forges::refresh(cx, &session);
    Change RefreshPullRequests { only_due } => forges::refresh_all(cx, only_due);
    Person("publish a worktree") Publish { session, request } =>
        operations::run(cx, &session, &Order::Publish(request), channel);
    Person("take in what others pushed") PullCommits { session, asks_agent } =>
        operations::run(cx, &session, &Order::Pull { asks_agent }, channel);
    Person("send outside text to an agent") SendFeedback { session, ids } =>
        forges::send_feedback(cx, &session, &ids, |text| steering::send(cx, &session, text).map(drop));
    Person("read an issue with your login") ReadIssue { number, words } =>
        forges::read_issue(cx, number, words.as_deref());

    Read SearchBrain { search } => brain::search(cx, &search);
    Read ReadDocument { path } => brain::read_document(cx, &path);
    Read ListPrunable { ended_by } => brain::prunable(cx, ended_by);
    Read ListMemory { status } => brain::list_memory(cx, status);
    Read FindMemory { reference } => brain::find_memory(cx, &reference);
    Agent CallBrainTool { name, arguments, allowed, client } =>
        Ok(brain::call_tool(cx, (&name, &arguments), &allowed, &client));
    Person("prune sessions") PruneSessions { ended_by } => brain::prune(cx, ended_by);
    Person("edit memory") EditMemory { reference, text, by } =>
        brain::edit_memory(cx, &reference, &text, by.as_deref());
    Person("edit memory") EditProposal { approval, text } =>
        brain::edit_proposal(cx, &approval, &text);
    Person("retire memory") RetireMemory { reference, by } =>
        brain::retire_memory(cx, &reference, by.as_deref());

    Read LocateCell { folder, file } => agents::locate(cx, &folder, file.as_deref());
    Read ReadCell { origin } => Ok(agents::load(&origin));
    Read ListMounts => Ok(agents::cell_at(cx, None)?.agents.into_keys().collect());
    Read ReadRoster => agents::defined_agents(cx, &agents::own_origin(cx)?);
    Read AwaitEdit { stamp } => agents::await_edit(cx, &stamp);
    Read ListUntrustedDefinitions { origin } =>
        agents::untrusted_definitions(cx, &agents::cell_at(cx, origin)?);
    Read ReadManifest { origin } => agents::cell_manifest(cx, &origin);
    Read ListProjectAgents { origin } => Ok(agents::project_agents(&origin));
    Read ReadCompatibility { origin } => Ok(agents::aws_compatibility(&origin));
    Read PlanSandboxes { origin } => agents::plan_sandboxes(cx, &agents::load(&origin));
    Read ReviewCell { origin, target, since } =>
        agents::review_cell(&origin, target, since.as_deref());
    Read ListCallables { origin } => agents::callables(cx, &origin);
    Read ResolveName { origin, name } => agents::kind_of(cx, &origin, &name);
    Read SummariseSession { session } => cx.store.read(|tx| agents::summarise(tx, &session));
    Read SummariseSessions => cx.store.read(|tx| {
        tx.sessions()?.iter().map(|session| agents::summarise(tx, &session.id)).collect()
    });
    Change RunEvals { origin, request } =>
        block_on(agents::run_evals(cx, &agents::cell_at(cx, origin)?.valid()?, &request));
    Change ExportRecords { origin } => agents::export(cx, &origin);
    Change OpenConversation { origin, mount } => {
        let cell = agents::load(&origin).valid()?;
        agents::open_session(cx, &origin, &cell, &mount, &Opening::default())
    };
    Change TalkTo { mount, text } => talk::talk_to(cx, &mount, text);
    Change InvokeAgent { origin, mount, input, opening } =>
        talk::resume_for(cx, agents::invoke(cx, &origin, &mount, &input, opening)?);
    Change InvokeRuntime { runtime, goal } => talk::invoke_runtime(cx, runtime, goal);
    Change PostMessage { session, input } => talk::post_message(cx, &session, &input);
    Change PostToChannel { origin, arrived } => talk::post_from_channel(cx, &origin, arrived);
    Change PostToServer { server, arrived } =>
        block_on(agents::forward(&server, std::env::var("ANVIL_TOKEN").ok(), &arrived));
    Change AwaitAnswer { receipt } =>
        steering::await_state(cx, channel, |tx| agents::answer_so_far(tx, &receipt));
    Person("import approvals") ImportRecords { origin } => agents::import(cx, &origin);
}
