//! `weft backup`.

use std::{
    fs::{self, File},
    io::{self, IsTerminal, Write},
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use anyhow::{Context, bail, ensure};
use clap::Args;
use tonic::Response;
use weft_client::Mesh;
use weft_proto::backup::{Count, Part, Preface};

use super::{
    Choice, KEY_FILE,
    calls::Calls,
    file::{Contents, Writer},
    progress::Progress,
    role, summary,
};
use crate::{commands::Remote, output::tell, signals::Signals};

/// Before its first piece, a role counts all that it has.
const PIECE_TIME: Duration = Duration::from_secs(105);
const CANNOT_WRITE: &str = "cannot write the backup";
const LEFT_OUT: &str = "left out";

#[derive(Args)]
pub(crate) struct Backup {
    /// The file to write, or `-` for standard output
    file: PathBuf,
    #[command(flatten)]
    choice: Choice,
}

type Saved = Vec<(Part, Vec<Count>)>;

impl Backup {
    pub(crate) async fn run(self, remote: &Remote) -> anyhow::Result<()> {
        if self.file == Path::new("-") {
            ensure!(
                !io::stdout().is_terminal(),
                "a backup is not for a terminal: redirect it, or name a file"
            );
            let saved = self.save(remote, io::stdout().lock()).await?;
            let _ = writeln!(io::stderr(), "Backed up:\n{}\n{KEY_FILE}", summary(&saved, LEFT_OUT));
        } else {
            let saved = self.save_to_file(remote).await?;
            tell(
                format_args!(
                    "Backed up to {}:\n{}\n{KEY_FILE}",
                    self.file.display(),
                    summary(&saved, LEFT_OUT)
                ),
                || serde_json::json!({"file": self.file.to_string_lossy(), "parts": super::as_json(&saved)}),
            );
        }
        Ok(())
    }

    /// An earlier backup of the same name stays until this one is whole and on the disk.
    async fn save_to_file(&self, remote: &Remote) -> anyhow::Result<Saved> {
        let (path, failed) = (&self.file, || format!("cannot write {}", self.file.display()));
        if fs::metadata(path).is_ok_and(|file| !file.is_file()) {
            bail!("{} is not a plain file: name one, or `-` for standard output", path.display());
        }
        let folder = path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
        let mut stops = Signals::stops()?;
        // Only its owner can read it, and dropping it removes it.
        let draft =
            tempfile::Builder::new().prefix(".weft-backup-").tempfile_in(folder).with_context(failed)?;
        let saved = tokio::select! {
            saved = self.save(remote, draft.as_file()) => saved?,
            signal = stops.next() => bail!("stopped by {signal}, so no backup was made"),
        };
        draft.as_file().sync_all().with_context(failed)?;
        draft.persist(path).with_context(failed)?;
        File::open(folder).and_then(|folder| folder.sync_all()).with_context(failed)?;
        Ok(saved)
    }

    async fn save(&self, remote: &Remote, output: impl Write) -> anyhow::Result<Saved> {
        let mesh = remote.connect()?;
        let preface = Preface {
            create_time: Some(SystemTime::now().into()),
            weft_version: env!("CARGO_PKG_VERSION").into(),
        };
        let (mut writer, mut saved) = (Writer::new(output, &preface).context(CANNOT_WRITE)?, Vec::new());
        for part in Part::ALL.into_iter().filter(|&part| self.choice.has(part)) {
            let failed = || {
                let (name, role) = (part.name(), role(part));
                format!(
                    "no backup was made, since the part `{name}` of the role `{role}` failed (--only leaves parts out)"
                )
            };
            saved.push((part, save_part(remote, &mesh, part, &mut writer).await.with_context(failed)?));
        }
        writer.finish().context(CANNOT_WRITE)?;
        Ok(saved)
    }
}

async fn save_part(
    remote: &Remote,
    mesh: &Mesh,
    part: Part,
    writer: &mut Writer<impl Write>,
) -> anyhow::Result<Vec<Count>> {
    let mut progress = Progress::start(format!("Backing up {}", part.name()));
    let (mut replies, mut contents) =
        (remote.ask(Calls::new(mesh, part).export()).await?, Contents::default());
    while let Some(reply) =
        remote.ask_waiting(PIECE_TIME, async { replies.message().await.map(Response::new) }).await?
    {
        let piece = reply.piece.unwrap_or_default();
        contents.add(&piece)?;
        writer.add(&piece).context(CANNOT_WRITE)?;
        contents.open.iter().for_each(|(head, entries)| progress.reach(*entries, head.expected_entries));
    }
    let counts = contents.counts(part).context("the mesh did not send all of it")?;
    progress.finish();
    Ok(counts.to_vec())
}
