//! The commands on published documents.

use std::path::PathBuf;

use anyhow::Context;
use clap::Args;
use tonic::{Code, Response};
use weft_proto::config::*;

use super::{Session, read_text};
use crate::{
    commands::PAGE_SIZE,
    output::{content, json_of, list, tell, time},
};

#[derive(Args)]
pub(crate) struct Publish {
    /// A file such as config/orders.yml, which is published under its own name
    name: PathBuf,
    /// Read the content from this file, or from standard input with `-`
    #[arg(long, value_name = "FILE")]
    file: Option<PathBuf>,
    #[command(flatten)]
    note: Note,
}

#[derive(Args)]
pub(crate) struct Note {
    /// Fail unless the document is at this version; 0 means that there is none
    #[arg(long, value_name = "VERSION")]
    if_version: Option<u32>,
    /// A comment for the document's history
    #[arg(long, short = 'm', default_value = "", hide_default_value = true)]
    comment: String,
}

impl Note {
    pub(super) fn is_empty(&self) -> bool {
        self.if_version.is_none() && self.comment.is_empty()
    }
}

fn number(version: Option<String>) -> anyhow::Result<u32> {
    version.map_or(Ok(0), |text| {
        text.parse().with_context(|| format!("a document's version is a number, not {text}"))
    })
}

fn announce(document: Option<DocumentVersion>) {
    let document = document.unwrap_or_default();
    let DocumentVersion { name, version, deleted, .. } = &document;
    tell(format_args!("{name} is {}at version {version}.", if *deleted { "deleted, " } else { "" }), || {
        json_of(&document)
    });
}

fn print(documents: Vec<DocumentVersion>) {
    let row = |document: DocumentVersion| {
        let comment =
            if document.deleted { format!("(deleted) {}", document.comment) } else { document.comment };
        [
            document.name,
            document.version.to_string(),
            document.create_time.map(time).unwrap_or_default(),
            document.author,
            comment,
        ]
    };
    list(["NAME", "VERSION", "CREATED", "BY", "COMMENT"], documents, row);
}

impl Session<'_> {
    /// An application's name can have a dot too, so the mesh is asked.
    pub(super) async fn is_document(&mut self, name: &str) -> anyhow::Result<bool> {
        let extension = name.rsplit_once('.').map(|(_, extension)| extension.to_lowercase());
        if extension
            .as_ref()
            .is_none_or(|extension| ["yml", "yaml", "properties", "json"].contains(&&**extension))
        {
            return Ok(extension.is_some());
        }
        let request = ListVersionsRequest { name: name.to_owned(), page_size: 1, ..Default::default() };
        let exists = async {
            match self.client.list_versions(request).await {
                Err(status) if status.code() == Code::NotFound => Ok(Response::new(false)),
                reply => reply.map(|reply| reply.map(|_| true)),
            }
        };
        self.remote.ask(exists).await
    }

    pub(super) async fn publish(&mut self, Publish { name, file, note }: Publish) -> anyhow::Result<()> {
        let content = read_text(file.as_ref().unwrap_or(&name))?;
        let name = name.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let request =
            PublishRequest { name, content, expected_version: note.if_version, comment: note.comment };
        announce(self.remote.ask(self.client.publish(request)).await?.document);
        Ok(())
    }

    pub(super) async fn delete(&mut self, name: String, note: Note) -> anyhow::Result<()> {
        let request =
            DeleteDocumentRequest { name, expected_version: note.if_version, comment: note.comment };
        announce(self.remote.ask(self.client.delete_document(request)).await?.document);
        Ok(())
    }

    pub(super) async fn roll_back(
        &mut self,
        name: String,
        to: Option<String>,
        note: Note,
    ) -> anyhow::Result<()> {
        let request = RollbackRequest {
            name,
            version: number(to)?,
            expected_version: note.if_version,
            comment: note.comment,
        };
        announce(self.remote.ask(self.client.rollback(request)).await?.document);
        Ok(())
    }

    pub(super) async fn documents(&mut self) -> anyhow::Result<Vec<DocumentVersion>> {
        let pages = self.remote.pages(async |page_token| {
            let page =
                self.client.list_documents(ListDocumentsRequest { page_size: PAGE_SIZE, page_token }).await?;
            Ok(page.map(|page| (page.documents, page.next_page_token)))
        });
        pages.await
    }

    pub(super) async fn list(&mut self) -> anyhow::Result<()> {
        self.documents().await.map(print)
    }

    pub(super) async fn versions(&mut self, name: String) -> anyhow::Result<()> {
        let pages = self.remote.pages(async |page_token| {
            let request = ListVersionsRequest { name: name.clone(), page_size: PAGE_SIZE, page_token };
            Ok(self.client.list_versions(request).await?.map(|page| (page.versions, page.next_page_token)))
        });
        pages.await.map(print)
    }

    pub(super) async fn show(&mut self, name: String, version: u32) -> anyhow::Result<()> {
        let reply = self.remote.ask(self.client.get_document(GetDocumentRequest { name, version })).await?;
        if let Some(DocumentVersion { name, version, deleted: true, .. }) = reply.document {
            anyhow::bail!("version {version} deleted {name}: name an earlier one with --version");
        }
        content("content", &reply.content);
        Ok(())
    }

    pub(super) async fn diff_versions(
        &mut self,
        name: String,
        from: Option<String>,
        to: Option<String>,
    ) -> anyhow::Result<()> {
        let request =
            DiffRequest { name, from_version: number(from)?, to_version: number(to)?, hide_secrets: false };
        content("diff", &self.remote.ask(self.client.diff(request)).await?.diff);
        Ok(())
    }
}
