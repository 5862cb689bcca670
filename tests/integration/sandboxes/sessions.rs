//! What a contained session needs of the machine and of its user.

use serde_json::json;

use super::{Project, parse};
use crate::support::string;

#[test]
#[ignore = "needs Docker, .ci/images and bubblewrap"]
fn a_user_who_is_not_root_has_an_account_whose_home_is_the_private_one() {
    for backend in ["bubblewrap", "docker"] {
        let mut project = Project::new();
        project.set_env("USER", "tester");
        let script = r#"(id -un; id -gn; grep "^$(id -un):" /etc/passwd | cut -d: -f6) > account"#;
        project.script_runtime("boxed", script, "sandbox.image = 'alpine:3.20'");
        let (mut anvil, _) = project.as_user();
        let output = anvil.args(["run", "boxed", "go", "--sandbox", backend, "--json"]).output();
        let answer = parse(&output.unwrap());
        assert_eq!(answer["session"]["status"], "idle", "{answer:#}");
        let account = project.read(string(&answer["worktree"]["path"]) + "/account");
        assert_eq!(account, "tester\ntester\n/home/agent\n", "{backend}");
    }
}

#[test]
#[ignore = "needs Docker and .ci/images"]
fn doctor_offers_docker_only_with_an_image() {
    let project = Project::new();
    let status = || {
        let checks = project.json(&["doctor"]).1["checks"].as_array().unwrap().clone();
        checks.into_iter().find(|check| check["name"] == "level docker").unwrap()["status"].clone()
    };
    let without = status();
    project.script_runtime("boxed", "true", "sandbox.image = 'alpine:3.20'");
    assert_eq!([without, status()], [json!("warning"), json!("ok")]);
}
