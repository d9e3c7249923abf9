//! The manual's links.

use std::fs;
use std::path::{Path, PathBuf};

fn pages(folder: &Path) -> Vec<PathBuf> {
    let all = fs::read_dir(folder).unwrap().map(|it| it.unwrap().path());
    let is_page = |path: &PathBuf| path.extension().is_some_and(|it| it == "md");
    all.filter(is_page).collect()
}

/// As GitHub makes them from the headings.
fn anchors(page: &Path) -> Vec<String> {
    let text = fs::read_to_string(page).unwrap().to_lowercase();
    let headings = text.lines().filter(|line| line.starts_with('#'));
    let words = headings.map(|it| it.trim_start_matches('#').trim().replace(' ', "-"));
    let is_kept = |letter: &char| letter.is_alphanumeric() || "-_".contains(*letter);
    words
        .map(|it| it.chars().filter(is_kept).collect())
        .collect()
}

#[test]
fn every_link_within_the_repository_leads_to_a_file_and_a_heading() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let folders = [".", "docs", "docs/guide", "docs/contributing"];
    let (mut checked, mut broken) = (0, Vec::new());
    for page in folders.iter().flat_map(|it| pages(&root.join(it))) {
        let text = fs::read_to_string(&page).unwrap();
        let links = text
            .split("](")
            .skip(1)
            .filter_map(|it| it.split(')').next());
        for link in links.filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = match file {
                "" => page.clone(),
                _ => page.with_file_name(file),
            };
            checked += 1;
            if !target.exists() || !(anchor.is_empty() || anchors(&target).contains(&anchor.into()))
            {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert!(checked > 100 && broken.is_empty(), "{checked}: {broken:#?}");
}
