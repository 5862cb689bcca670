//! A first publication and a second one, to a stand-in forge. Each review arrives once, and nothing else.

use std::path::PathBuf;

use super::project::{self, attempt, audited};
use super::{Campaign, Family};
use crate::forges::stand_in::{Kind, StandIn, TOKEN};
use crate::support::{Scratch, string};

pub struct Publishing {
    shop: Scratch,
    forge: StandIn,
    /// The session whose second publication is next, with its folder and the tree that it has published.
    open: Option<(String, PathBuf, String)>,
    pushes: usize,
}

impl Family for Publishing {
    const NAME: &str = "publishing";

    fn new() -> Self {
        let mut shop = project::new("forge.kind = 'github'");
        shop.script_runtime("writer", r#"echo "$1" > till"#, "");
        shop.set_env("GH_TOKEN", TOKEN);
        let forge = StandIn::start(&shop, Kind::Github);
        forge.git(&["config", "core.logAllRefUpdates", "always"]);
        Self { shop, forge, open: None, pushes: 0 }
    }

    fn shop(&self) -> &Scratch {
        &self.shop
    }

    fn round(&mut self, campaign: &mut Campaign) {
        let (Self { shop, forge, .. }, tag) = (&*self, campaign.tag());
        let (work, shown, mut trees) = match &self.open {
            None => ("first", shop.ok(&["run", "writer", &tag]), Vec::new()),
            Some((name, folder, tree)) => {
                shop.write(folder.join("till"), &tag);
                ("second", shop.ok(&["worktrees", "harvest", name]), vec![tree.clone()])
            }
        };
        let (name, tree) = (string(&shown["session"]["name"]), string(&shown["review"]["tree"]));
        let folder = PathBuf::from(string(&shown["worktree"]["path"]));
        let unreviewed = shop.write(folder.join("unreviewed"), &tag);
        let (head, branch) = (shop.git(&["rev-parse", "HEAD"]), format!("anvil/{name}"));
        let command = ["worktrees", "publish", &name];
        let (is_acknowledged, _) = campaign.strike(shop, work, || attempt(shop, &command));

        // The trees of the branch's commits, which are as many as its pushes, and its pull requests.
        let arrived = || {
            let pulls = forge.state().pulls.iter().filter(|it| it.branch == branch).count();
            if forge.git(&["branch", "--list", &branch]).is_empty() {
                return (Vec::new(), pulls);
            }
            let trees = forge.git(&["log", "--reverse", "--format=%T", &format!("main..{branch}")]);
            assert_eq!(forge.git(&["reflog", &branch]).lines().count(), trees.lines().count());
            (Vec::from_iter(trees.lines().map(str::to_owned)), pulls)
        };
        let (before, now) = (trees.clone(), arrived());
        trees.push(tree.clone());
        if !is_acknowledged {
            assert!([&before, &trees].contains(&&now.0) && now.1 <= 1, "{now:?}, of {trees:?}");
            shop.ok(&command);
        }
        assert_eq!(if is_acknowledged { now } else { arrived() }, (trees, 1));
        let sessions = self.pushes / 2 + 1;
        assert_eq!(forge.state().pulls.len(), sessions);
        assert_eq!(forge.git(&["for-each-ref"]).lines().count(), sessions + 1);
        assert_eq!(audited(shop, "worktree.published"), self.pushes + 1);
        let known = shop.ok(&["sessions", "show", &name])["worktree"]["pullRequest"].take();
        assert_eq!(known["head"], forge.git(&["rev-parse", &branch]), "{known:#}");
        assert_eq!(
            [shop.git(&["rev-parse", "HEAD"]), forge.git(&["rev-parse", "main"])],
            [&*head; 2]
        );
        assert_eq!(shop.read(&unreviewed), tag);

        std::fs::remove_file(unreviewed).unwrap();
        self.pushes += 1;
        match self.open.take() {
            Some(_) => drop(self.shop.ok(&["worktrees", "discard", &name])),
            None => self.open = Some((name, folder, tree)),
        }
    }
}
