//! The documentation agrees with the program.

use std::{
    fs,
    path::{Path, PathBuf},
};

use crate::support::*;

fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

fn read(page: &Path) -> String {
    fs::read_to_string(page).unwrap_or_else(|error| panic!("{}: {error}", page.display()))
}

#[tokio::test]
async fn every_yaml_example_is_a_valid_settings_file() {
    let docs = fs::read_dir(in_repository("docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages = docs.filter(|path| path.extension().is_some_and(|extension| extension == "md"));
    let (folder, mut checked) = (tempfile::tempdir().unwrap(), 0);
    for page in pages.chain([in_repository("README.md")]) {
        for block in read(&page).split("```yaml\n").skip(1) {
            let (example, _) = block.split_once("```").unwrap();
            fs::write(folder.path().join("example.yaml"), example).unwrap();
            let output =
                Process::spawn(weft_command(&["check", "example.yaml"]).current_dir(&folder)).exit().await;
            assert_eq!(output.code, Some(0), "{}:\n{example}\n{}", page.display(), output.stderr);
            checked += 1;
        }
    }
    assert!(checked > 0);
}

#[test]
fn every_error_code_is_documented() {
    let codes: Vec<_> = ErrorKind::ALL.iter().map(|kind| kind.code()).collect();
    assert_has(&read(&in_repository("docs/errors.md")), &codes);
}
