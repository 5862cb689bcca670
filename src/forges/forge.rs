//! A project's forge, with the user's login to it.

use std::path::Path;
use std::process::Command;

use super::client::Client;
use super::dialects::{self, Dialect};
use super::login::{self, answer_of, variable};
use super::site::{Address, Site};
use crate::base::{Code, Problem, Result};
use crate::config::schema::ForgeSettings;
use crate::config::{Config, Source, parse};
use crate::git::Remote;
use crate::protocol::Context;

pub struct Forge {
    /// Masks the token, wherever that came from.
    pub cx: Context,
    pub remote: String,
    pub client: Client,
    pub dialect: &'static dyn Dialect,
}

/// Returns the remote of `branch`, or else of the checked-out one.
pub fn remote_of(cx: &Context, branch: Option<&str>) -> Result<String> {
    let repository = cx.project.repository()?;
    let branch = branch.map(str::to_owned).or_else(|| repository.branch());
    repository.remote_for(branch.as_deref())?.ok_or_else(|| {
        Problem::new(Code::RemoteMissing, "The repository has no remote called origin")
            .hint("Add it with `git remote add origin URL`.")
    })
}

/// Returns the site, and the password that the remote's URL holds for it.
pub fn site_of(cx: &Context, remote: &str) -> Result<(Site, Option<String>)> {
    let urls = cx.project.repository()?.remote_urls(remote)?;
    let mut address = urls.iter().find_map(|url| Address::parse(url)).ok_or_else(|| {
        Problem::new(Code::ForgeUnknown, format!("The remote {remote} is not on a forge")).hint(
            "See `git remote -v`. Without a forge, use `anvil worktrees integrate ID --branch NAME` and push that.",
        )
    })?;
    if let Some(host) = address.is_ssh.then(|| behind_alias(address.web.host_str()?)).flatten() {
        let _stays_as_written = address.web.set_host(Some(&host));
    }
    let is_projects = |source: &Source| {
        source.trusted
            && !Path::new(&source.name).starts_with(&cx.project.user_config_dir)
            && parse::<Config>(&source.name, &source.text)
                .is_ok_and(|config| config.forge != ForgeSettings::default())
    };
    let is_projects = cx.project.sources("config.toml")?.iter().any(is_projects);
    let site = Site::of(&address, (&cx.config()?.forge, is_projects), variable)?;
    let password = address.password.filter(|_| address.web.origin() == site.web.origin());
    Ok((site, password))
}

/// Resolves a name such as `work` or `github.com-work` from the user's SSH settings.
fn behind_alias(host: &str) -> Option<String> {
    let is_domain =
        host.rsplit_once('.').is_some_and(|(_, end)| end.chars().all(char::is_alphanumeric));
    (!is_domain).then_some(())?;
    let mut ssh = Command::new("ssh");
    ssh.args(["-G", "--", host]);
    answer_of(ssh, "")?.lines().find_map(|line| line.strip_prefix("hostname ")).map(str::to_owned)
}

impl Forge {
    /// It asks the forge nothing yet.
    pub fn open(cx: &Context, remote: &str) -> Result<Self> {
        let (site, password) = site_of(cx, remote)?;
        let login = login::find(&site, password.as_deref(), cx.root())?;
        let (cx, dialect) = (cx.with_secrets([login.token.clone()]), dialects::of(login.kind));
        let root = dialect.root(&site);
        Ok(Self { cx, remote: remote.to_owned(), client: Client::new(site, login, root)?, dialect })
    }

    /// Returns git's way to it. A failure of `objection` ends a run of git.
    pub fn git<'a>(&'a self, objection: &'a (dyn Fn() -> Result<()> + Sync)) -> Result<Remote<'a>> {
        Ok(Remote {
            repository: self.cx.project.repository()?,
            name: &self.remote,
            origin: self.client.site.web.origin().ascii_serialization(),
            token: &self.client.login.token,
            objection,
        })
    }

    /// A server, a hook or git may repeat the token in its complaint.
    pub fn masked(&self, problem: Problem) -> Problem {
        Problem { message: self.cx.redactor().text(&problem.message).into_string(), ..problem }
    }
}
