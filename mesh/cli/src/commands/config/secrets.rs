//! The commands on `{cipher}` values.

use std::{
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, ensure};
use clap::Args;
use weft_keys::{Cipher, KeyRing, PREFIX};
use weft_proto::config::*;

use super::{Session, read_text};
use crate::output::{self, tell};

#[derive(Args)]
pub(crate) struct Encrypt {
    /// The only application that it is decrypted for; `application` means every one
    application: String,
    /// The value [default: standard input, which keeps it out of the shell's history]
    #[arg(allow_hyphen_values = true)]
    value: Option<String>,
    /// Encrypt here, with this key file. A public one will do
    #[arg(long, value_name = "FILE")]
    keys: Option<PathBuf>,
}

/// The line end that `echo` or a person adds is no part of it, nor is an editor's byte-order mark.
fn or_from_input(value: Option<String>) -> anyhow::Result<String> {
    let from_input = || {
        let text = read_text(Path::new("-"))?;
        let text = text.strip_prefix('\u{feff}').unwrap_or(&text);
        let line = text.strip_suffix('\n').map(|line| line.strip_suffix('\r').unwrap_or(line));
        Ok(line.unwrap_or(text).to_owned())
    };
    value.map_or_else(from_input, Ok)
}

/// The length of the ciphertext that `text` starts with. Only the name in Weft's can have a space.
fn ciphertext_length(text: &str) -> usize {
    let line = &text[..text.find(['\n', '"', '\'']).unwrap_or(text.len())];
    let start = match line.starts_with("weft") {
        true => line.match_indices(':').nth(2).map_or(0, |(at, _)| at + 1),
        false => line.rfind('}').filter(|_| line.starts_with('{')).map_or(0, |at| at + 1),
    };
    line[start..]
        .find(|c: char| !c.is_ascii_alphanumeric() && !"-_".contains(c))
        .map_or(line.len(), |length| start + length)
}

/// Whole or not at all, with its permissions, and behind any symbolic link.
fn replace_file(path: &Path, text: &str) -> io::Result<()> {
    let path = path.canonicalize()?;
    let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
    file.write_all(text.as_bytes())?;
    fs::set_permissions(&file, path.metadata()?.permissions())?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    Ok(())
}

impl Session<'_> {
    pub(super) async fn encrypt(
        &mut self,
        Encrypt { application, value, keys }: Encrypt,
    ) -> anyhow::Result<()> {
        let plaintext = or_from_input(value)?;
        ensure!(!plaintext.is_empty(), "the value is empty");
        let ciphertext = match keys {
            Some(file) => {
                let application = weft_config::application_name(&application)?;
                Cipher { ring: KeyRing::load(file)?, spring: None }.encrypt(&application, &plaintext)?
            }
            None => self.ask_to_encrypt(application, plaintext).await?,
        };
        output::value("ciphertext", ciphertext);
        Ok(())
    }

    pub(super) async fn decrypt(&mut self, value: Option<String>) -> anyhow::Result<()> {
        output::value("plaintext", self.ask_to_decrypt(or_from_input(value)?).await?.plaintext);
        Ok(())
    }

    async fn ask_to_encrypt(&mut self, application: String, plaintext: String) -> anyhow::Result<String> {
        Ok(self.remote.ask(self.client.encrypt(EncryptRequest { application, plaintext })).await?.ciphertext)
    }

    async fn ask_to_decrypt(&mut self, ciphertext: String) -> anyhow::Result<DecryptResponse> {
        self.remote.ask(self.client.decrypt(DecryptRequest { ciphertext })).await
    }

    pub(super) async fn reencrypt(
        &mut self,
        files: Vec<PathBuf>,
        for_spring: Option<String>,
    ) -> anyhow::Result<()> {
        if files.is_empty() {
            return self.reencrypt_documents(for_spring.as_deref()).await;
        }
        for path in &files {
            let (name, old) = (path.display().to_string(), read_text(path)?);
            if let Some(text) = self.renew(&name, &old, for_spring.as_deref()).await? {
                replace_file(path, &text).with_context(|| format!("cannot write {name}"))?;
            }
        }
        Ok(())
    }

    async fn reencrypt_documents(&mut self, for_spring: Option<&str>) -> anyhow::Result<()> {
        for DocumentVersion { name, version, .. } in self.documents().await? {
            let old = self
                .remote
                .ask(self.client.get_document(GetDocumentRequest { name: name.clone(), version }))
                .await?;
            if let Some(content) = self.renew(&name, &old.content, for_spring).await? {
                let request = PublishRequest {
                    name,
                    content,
                    expected_version: Some(version),
                    comment: "encrypted anew".into(),
                };
                self.remote.ask(self.client.publish(request)).await?;
            }
        }
        Ok(())
    }

    /// The text with its values under the active key. Nothing if they all are already.
    async fn renew(
        &mut self,
        name: &str,
        text: &str,
        for_spring: Option<&str>,
    ) -> anyhow::Result<Option<String>> {
        let mut pieces = text.split(PREFIX);
        let (mut renewed, mut changed, mut left) = (pieces.next().unwrap_or_default().to_owned(), 0, 0);
        for piece in pieces {
            let (old, rest) = piece.split_at(ciphertext_length(piece));
            let line = renewed.rsplit('\n').next().unwrap_or_default();
            let (mut value, is_spring) = (format!("{PREFIX}{old}"), !old.starts_with("weft"));
            if !old.is_empty() && !line.trim_start().starts_with('#') {
                if is_spring && for_spring.is_none() {
                    left += 1;
                } else {
                    let decrypted = self.ask_to_decrypt(value.clone()).await;
                    let DecryptResponse { plaintext, application } =
                        decrypted.with_context(|| format!("{name}:{}", 1 + renewed.matches('\n').count()))?;
                    let application = for_spring.filter(|_| is_spring).map_or(application, String::from);
                    let new = self.ask_to_encrypt(application, plaintext).await?;
                    if new.split(':').nth(1) != value.split(':').nth(1) {
                        (value, changed) = (new, changed + 1);
                    }
                }
            }
            renewed.extend([&*value, rest]);
        }
        if changed + left > 0 || output::is_json() {
            let note = if left > 0 {
                format!("; {left} of Spring's left, for want of --application")
            } else {
                String::new()
            };
            tell(
                format_args!("{name}: {changed} encrypted anew{note}."),
                || serde_json::json!({"name": name, "count": changed, "springValuesLeft": left}),
            );
        }
        Ok((changed > 0).then_some(renewed))
    }
}
