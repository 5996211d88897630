//! Files that are served as files, such as `nginx.conf`.

use std::sync::Arc;

use bytes::Bytes;
use weft_proto::{Error, ErrorKind};

use crate::{
    access::Rights,
    catalog::Catalog,
    merge::Merged,
    query::{self, DEFAULT_PROFILE, Query},
    reply::{self, Read, Reply},
    source::Layer,
    tree::{Content, File, Parts, Tree},
};

impl Catalog {
    pub(crate) async fn plain_file(&self, read: &Read, path: &str) -> Result<Reply, Error> {
        let (path, (query, layers, commit)) = (query::path(path)?, self.layers(&read.asked, None).await?);
        // Another's file is not found, so that its name is no more public than its content.
        let file = find(&path, &query, &layers, self.rights(&read.asked).as_ref());
        let file = file.ok_or_else(|| {
            ErrorKind::NotFound.because(format!("there is no file {path:?} that the caller may read"))
        })?;
        let mut body = self.content(&file).await?;
        if let Some(text) =
            str::from_utf8(&body).ok().filter(|text| !read.keep_placeholders && text.contains("${"))
        {
            let choice = self.choose_in(&read.asked, query, &layers, commit)?;
            let merged = Merged::of(&choice.documents);
            body = reply::decrypted(&merged, &choice, self.cipher(read).as_deref())?.fill(text)?.into();
        }
        Ok(Reply { body, version: String::new() })
    }

    async fn content(&self, file: &File) -> Result<Bytes, Error> {
        match (&file.content, &self.directory, &self.git) {
            (Content::Held(bytes), ..) => Ok(bytes.clone()),
            (Content::OnDisk, Some(directory), _) => directory.read(&file.path).await,
            (Content::Blob { id, size }, _, Some(git)) => git.read(&file.path, id, *size).await,
            (Content::Unreadable(fault), ..) => {
                Err(ErrorKind::ConfigBroken.because(fault.describe(&file.path)))
            }
            _ => Err(ErrorKind::Internal.because("the file is from no source")),
        }
    }
}

/// As in Spring, the root comes first here, and in each folder the first profile.
fn find(path: &str, query: &Query, layers: &[Layer], rights: Option<&Rights<'_>>) -> Option<Arc<File>> {
    let (lower, trees) =
        (path.to_lowercase(), Vec::<&Tree>::from_iter(layers.iter().map(|layer| &*layer.tree)));
    let Parts { folder: below, stem, extension } = Parts::of(&lower);
    let profiles = query.profiles.iter().filter(|profile| *profile != DEFAULT_PROFILE);
    let stems: Vec<_> =
        profiles.map(|profile| format!("{stem}-{profile}")).chain([stem.to_owned()]).collect();
    layers.iter().rev().find_map(|layer| {
        let folders = layer.search.folders(&query.applications, &query.profiles, &layer.label);
        folders.iter().filter_map(|folder| folder.join(below)).find_map(|folder| {
            let found = stems.iter().enumerate().flat_map(|(rank, stem)| {
                layer.tree.find(&folder, stem).into_iter().map(move |(folder, file)| (folder, rank, file))
            });
            let allowed = found.filter(|(.., file)| {
                Parts::of(&file.path).extension.to_lowercase() == extension
                    && rights.is_none_or(|rights| rights.may_open(&file.path, path, &layer.search, &trees))
            });
            // Among names that differ only in letter case, the one that was asked for.
            allowed
                .min_by_key(|(folder, rank, file)| (*folder, *rank, !file.path.ends_with(path)))
                .map(|(.., file)| file.clone())
        })
    })
}
