//! `completions`.

use crate::site::Site;

#[test]
fn each_shell_gets_a_script_without_a_config() {
    let site = Site::with_config("not a config");
    for shell in ["bash", "zsh", "Fish"] {
        let script = site.run(&["completions", shell], 0);
        assert!(
            ["gatecast-edge", "probe", "wait-seconds"].iter().all(|word| script.contains(word)),
            "{script}"
        );
    }
    assert!(site.run(&["completions", "dos"], 2).contains("bash"));
}
