//! `weft restore`. It reads the file twice: to check all of it, and then to send it.

use std::{
    fs::File,
    io::{self, IsTerminal, Seek},
    os::fd::AsFd,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, anyhow, bail, ensure};
use clap::Args;
use futures_util::stream;
use tokio::{sync::mpsc, time};
use weft_client::Mesh;
use weft_proto::backup::{Head, ImportRequest, ImportResponse, Part, piece::Kind};

use super::{
    Choice, KEY_FILE,
    calls::Calls,
    file::{Contents, Reader},
    listed,
    progress::Progress,
    role, summary,
};
use crate::{
    commands::Remote,
    output::{self, tell},
};

/// A role counts all that it has.
const CHECK_TIME: Duration = Duration::from_secs(45);
/// Before it takes the first batch, a role removes all that it has.
const PIECE_TIME: Duration = Duration::from_secs(900);
/// Only [`PIECE_TIME`] limits an import.
const IMPORT_TIME: Duration = Duration::from_secs(365 * 86_400);
const UNCHANGED: &str = "nothing was restored";

#[derive(Args)]
pub(crate) struct Restore {
    /// The backup, or `-` for standard input
    file: PathBuf,
    /// Delete the tokens, documents, users and jobs that the mesh has
    #[arg(long)]
    replace: bool,
    #[command(flatten)]
    choice: Choice,
}

impl Restore {
    pub(crate) async fn run(self, remote: &Remote) -> anyhow::Result<()> {
        let mesh = remote.connect()?;
        let unusable = || format!("{UNCHANGED}, since {} cannot be used", self.name());
        let mut file = self.open().with_context(unusable)?;
        let start = file.stream_position()?;
        let mut contents = check_file(&file).with_context(unusable)?;
        if let Some(part) = self.choice.only.iter().find(|&&part| contents.counts(part).is_none()) {
            bail!("{UNCHANGED}, since {} has no part `{}`", self.name(), part.name());
        }
        contents.parts.retain(|(head, _)| self.choice.has(head.part()));
        self.check_mesh(remote, &mesh, &contents).await?;

        file.seek(io::SeekFrom::Start(start))?;
        let (mut reader, mut restored, mut kept_token) = (Reader::new(&file)?, Vec::new(), String::new());
        for (head, counts) in contents.parts {
            let part = head.part();
            let reply = self.import(remote, &mesh, head, &mut reader).await;
            kept_token +=
                &reply.with_context(|| broke_off(part, restored.iter().map(|(part, _)| *part)))?.kept_token;
            restored.push((part, counts));
        }
        let made = output::time(reader.preface.create_time.unwrap_or_default());
        let mut text = format!("Restored the backup of {made}:\n{}\n", summary(&restored, "left as it was"));
        if !kept_token.is_empty() {
            text += &format!("Your token is not in the backup. It was kept, under the name {kept_token}.\n");
        }
        let data = || serde_json::json!({"createTime": made, "parts": super::as_json(&restored), "keptToken": kept_token});
        tell(text + KEY_FILE, data);
        Ok(())
    }

    fn is_standard_input(&self) -> bool {
        self.file == Path::new("-")
    }

    fn name(&self) -> String {
        if self.is_standard_input() { "the input".to_owned() } else { self.file.display().to_string() }
    }

    /// A pipe cannot be read twice, so it is copied to a file without a name.
    fn open(&self) -> anyhow::Result<File> {
        let mut file = match self.is_standard_input() {
            true => File::from(io::stdin().as_fd().try_clone_to_owned()?),
            false => File::open(&self.file)?,
        };
        ensure!(!file.is_terminal(), "it is a terminal");
        let kind = file.metadata()?.file_type();
        ensure!(!kind.is_dir(), "it is a folder");
        if kind.is_file() {
            return Ok(file);
        }
        let progress = Progress::start(format!("Reading {}", self.name()));
        let failed = || {
            format!("cannot copy it to {}: set TMPDIR to a folder with room", std::env::temp_dir().display())
        };
        let mut copy = tempfile::tempfile().with_context(failed)?;
        io::copy(&mut file, &mut copy).and_then(|_| copy.rewind()).with_context(failed)?;
        progress.finish();
        Ok(copy)
    }

    /// Asks every role before any is changed.
    async fn check_mesh(&self, remote: &Remote, mesh: &Mesh, contents: &Contents) -> anyhow::Result<()> {
        let mut in_the_way = Vec::new();
        for (head, _) in &contents.parts {
            let (name, role) = (head.part().name(), role(head.part()));
            let reply =
                remote.ask_waiting(CHECK_TIME, Calls::new(mesh, head.part()).check_import(head.clone()));
            let refused = || format!("{UNCHANGED}, since the role `{role}` cannot take the part `{name}`");
            in_the_way.extend(reply.await.with_context(refused)?.in_the_way);
        }
        ensure!(
            self.replace || in_the_way.is_empty(),
            "{UNCHANGED}, since the mesh is not empty: it has {}. Add --replace to delete them",
            listed(&in_the_way)
        );
        Ok(())
    }

    async fn import(
        &self,
        remote: &Remote,
        mesh: &Mesh,
        head: Head,
        reader: &mut Reader<&File>,
    ) -> anyhow::Result<ImportResponse> {
        let mut progress = Progress::start(format!("Restoring {}", head.part().name()));
        let (requests, mut waiting) = mpsc::channel(1);
        let call = Calls::new(mesh, head.part()).import(stream::poll_fn(move |cx| waiting.poll_recv(cx)));
        let stalled = || anyhow!("the mesh has stopped answering");
        // It ends only in a failure. The mesh's reply ends it otherwise, and says more than a closed channel.
        let feed = async {
            let (mut has_begun, mut entries) = (false, 0);
            loop {
                let piece = reader.next()?.context("the file has changed")?;
                has_begun |= matches!(&piece.kind, Some(Kind::Head(other)) if *other == head);
                if !has_begun {
                    continue;
                }
                entries += piece.entries();
                let is_last = matches!(piece.kind, Some(Kind::Tail(_)));
                let request = ImportRequest { piece: Some(piece), replace: self.replace };
                let sent = time::timeout(PIECE_TIME, requests.send(request)).await.map_err(|_| stalled())?;
                progress.reach(entries, head.expected_entries);
                if is_last || sent.is_err() {
                    drop(requests);
                    time::sleep(PIECE_TIME).await;
                    return Err(stalled());
                }
            }
        };
        let reply = tokio::select! {
            reply = remote.ask_waiting(IMPORT_TIME, call) => reply,
            failure = feed => failure,
        }?;
        progress.finish();
        Ok(reply)
    }
}

fn check_file(mut file: &File) -> anyhow::Result<Contents> {
    let (mut progress, size) = (Progress::start("Checking the backup".to_owned()), file.metadata()?.len());
    let (mut reader, mut contents) = (Reader::new(file)?, Contents::default());
    while let Some(piece) = reader.next()? {
        contents.add(&piece)?;
        progress.reach(file.stream_position()?, size);
    }
    let contents = contents.finish()?;
    progress.finish();
    Ok(contents)
}

fn broke_off(part: Part, restored: impl Iterator<Item = Part>) -> String {
    let restored = Vec::from_iter(restored.map(Part::name)).join(", ");
    let after = if restored.is_empty() { restored } else { format!(", after {restored}") };
    format!("the restore broke off in the part `{}`{after}. Run it again with --replace", part.name())
}
