//! Fetching a model's files from the Hugging Face hub, or from the mirror that `HF_ENDPOINT` names.
//!
//! `hf-hub` finds the files that other programs have fetched. Its own downloads are not used, since they need headers
//! that mirrors leave out.

use std::path::PathBuf;

use hf_hub::Cache;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::Result;

/// The path of one of a model's files, which is downloaded if it is not here yet.
pub fn fetch(model: &str, name: &str) -> Result<PathBuf> {
    let cache = Cache::from_env();
    let folder = cache.path().with_file_name("tegula-generate").join(model.replace('/', "--"));
    let path = cache.model(model.to_owned()).get(name).unwrap_or_else(|| folder.join(name));
    if path.exists() {
        return Ok(path);
    }
    let endpoint = std::env::var("HF_ENDPOINT").unwrap_or_else(|_| "https://huggingface.co".to_owned());
    let agent = ureq::builder().redirect_auth_headers(ureq::RedirectAuthHeaders::SameHost).build();
    let mut request = agent.get(&format!("{}/{model}/resolve/main/{name}", endpoint.trim_end_matches('/')));
    if let Some(token) = std::env::var("HF_TOKEN").ok().or_else(|| cache.token()) {
        request = request.set("Authorization", &format!("Bearer {token}"));
    }
    let response = request.call()?;

    let size = response.header("Content-Length").and_then(|size| size.parse().ok());
    let style = ProgressStyle::with_template("fetching {msg} {wide_bar} {bytes}/{total_bytes}, {eta} left")?;
    let bar = size.map_or_else(ProgressBar::no_length, ProgressBar::new).with_style(style);
    let bar = bar.with_message(name.to_owned()).with_finish(ProgressFinish::AndClear);
    std::fs::create_dir_all(&folder)?;
    let mut draft = tempfile::NamedTempFile::new_in(&folder)?;
    std::io::copy(&mut bar.wrap_read(response.into_reader()), &mut draft)?;
    draft.persist(&path)?;
    Ok(path)
}
