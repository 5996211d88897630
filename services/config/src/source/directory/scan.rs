//! Lists and reads a directory. cap-std has the kernel refuse any path or link that leads out of it.

use std::{
    collections::{BTreeMap, BTreeSet},
    io::{self, Read},
    path::{Path, PathBuf},
};

use bytes::Bytes;
use cap_std::fs::{Dir, Metadata, MetadataExt};

use crate::tree::{MAX_FILES, TOO_MANY};

const MAX_DEPTH: usize = 32;

/// Differs once a file was changed or replaced.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Stamp {
    pub(super) size: u64,
    identity: (u64, i64, i64),
}

#[derive(Default)]
pub(super) struct Listing {
    /// With the reason, for a link that cannot be followed.
    pub(super) files: BTreeMap<String, Result<Stamp, String>>,
    /// Where changes can happen, each with its inode.
    pub(super) folders: BTreeSet<(PathBuf, u64)>,
}

/// A directory, opened anew for each scan since its path can be a link that is swapped.
pub(super) struct Root {
    dir: Dir,
    path: PathBuf,
    /// Weft's own files, if they lie inside.
    private: Vec<PathBuf>,
}

impl Root {
    pub(super) fn open(path: &Path, private: &[PathBuf]) -> io::Result<Self> {
        let path = path.canonicalize()?;
        // In a mounted volume each is a link, which must not show up as a broken file.
        let link = |own: &PathBuf| {
            Some(std::path::absolute(own).ok()?.parent()?.canonicalize().ok()?.join(own.file_name()?))
        };
        let places = private.iter().flat_map(|own| [own.canonicalize().ok(), link(own)]).flatten();
        let private: Vec<_> =
            places.filter_map(|own| Some(own.strip_prefix(&path).ok()?.to_owned())).collect();
        if private.contains(&PathBuf::new()) {
            return Err(io::Error::other("it is also the data folder"));
        }
        Ok(Self { dir: Dir::open_ambient_dir(&path, cap_std::ambient_authority())?, path, private })
    }

    pub(super) fn list(&self) -> io::Result<Listing> {
        let mut listing = Listing::default();
        self.walk("", &mut vec![PathBuf::new()], &mut listing, &mut 0)?;
        Ok(listing)
    }

    /// Nothing if it has more than `limit` bytes.
    pub(super) fn read(&self, path: &str, limit: u64) -> io::Result<Option<Bytes>> {
        let (real, metadata) = self.follow(Path::new(path))?;
        if !metadata.is_file() {
            return Err(io::ErrorKind::NotFound.into());
        }
        let mut bytes = Vec::with_capacity(metadata.len().min(limit) as usize);
        self.dir.open(real)?.take(limit + 1).read_to_end(&mut bytes)?;
        Ok((bytes.len() as u64 <= limit).then(|| bytes.into()))
    }

    fn follow(&self, path: &Path) -> io::Result<(PathBuf, Metadata)> {
        let real = self.dir.canonicalize(path)?;
        if self.is_private(&real) {
            return Err(io::Error::other("it leads to files that are not config"));
        }
        self.dir.metadata(&real).map(|metadata| (real.iter().filter(|name| *name != ".").collect(), metadata))
    }

    fn is_private(&self, real: &Path) -> bool {
        self.private.iter().any(|own| real.starts_with(own)) || real.iter().any(|name| name == ".git")
    }

    /// `above` holds the real paths of this folder and of those that lead to it.
    fn walk(
        &self,
        prefix: &str,
        above: &mut Vec<PathBuf>,
        listing: &mut Listing,
        count: &mut usize,
    ) -> io::Result<()> {
        let here = above.last().cloned().unwrap_or_default();
        let dir = self.dir.open_dir(Path::new(".").join(&here))?;
        listing.folders.insert((self.path.join(&here), dir.dir_metadata()?.ino()));
        for entry in dir.entries()? {
            let entry = entry?;
            let Ok(name) = entry.file_name().into_string() else { continue };
            let (path, real) = (format!("{prefix}{name}"), here.join(&name));
            // `lost+found` is in the root of every volume, and only root can list it.
            if name.starts_with('.')
                || name == "lost+found"
                || name.contains(char::is_control)
                || self.is_private(&real)
            {
                continue;
            }
            *count += 1;
            if *count > MAX_FILES {
                return Err(io::Error::other(TOO_MANY));
            }
            let found = match entry.metadata() {
                Ok(link) if link.is_symlink() => self.follow(&real),
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                metadata => Ok((real, metadata?)),
            };
            match found {
                Ok((_, file)) if file.is_file() => {
                    let stamp =
                        Stamp { size: file.len(), identity: (file.ino(), file.ctime(), file.ctime_nsec()) };
                    listing.files.insert(path, Ok(stamp));
                }
                Ok((real, folder))
                    if folder.is_dir() && above.len() <= MAX_DEPTH && !above.contains(&real) =>
                {
                    above.push(real);
                    let walked = self.walk(&format!("{path}/"), above, listing, count);
                    walked.map_err(|error| io::Error::new(error.kind(), format!("{name}: {error}")))?;
                    above.pop();
                }
                Ok(_) => {}
                Err(error) => {
                    drop(listing.files.insert(path, Err(format!("this link cannot be followed: {error}"))))
                }
            }
        }
        Ok(())
    }
}
