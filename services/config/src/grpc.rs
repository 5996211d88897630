//! The config service's gRPC face.

use std::{sync::Arc, time::Duration};

use futures_util::{StreamExt, stream::BoxStream};
use tonic::{Request, Response, Status};
use weft_proto::{
    Encoded, Error, ErrorKind, Search,
    admin::TokenKind,
    config::{encoded::config_service_server::ConfigService, *},
    page, parse_page_token,
};
use weft_server::control::{Access, Caller};

use crate::{
    access::Rights,
    applications,
    catalog::Catalog,
    hidden,
    query::{self, Asked},
    records::{DOCUMENTS, PINS},
    reply::{Read, Shape, marked},
    source::{Change, Git, Source},
    watch::{Roster, Topics},
};

const OWN_CONFIG: Access = Access::AdminOr(&[TokenKind::Service, TokenKind::Gateway]);
/// After this, a diff is made coarser rather than shorter.
const DIFF_TIME: Duration = Duration::from_millis(200);

pub(crate) const RULES: &[(&str, Access)] = &[
    ("GetConfig", OWN_CONFIG),
    ("Watch", OWN_CONFIG),
    ("GetFile", OWN_CONFIG),
    ("Encrypt", Access::AdminOr(&[TokenKind::Service])),
    ("Decrypt", Access::ADMIN),
    ("ListApplications", Access::ADMIN),
    ("ListWatchers", Access::ADMIN),
    ("GetStatus", Access::ADMIN),
    ("Publish", Access::ADMIN),
    ("DeleteDocument", Access::ADMIN),
    ("Rollback", Access::ADMIN),
    ("GetDocument", Access::ADMIN),
    ("ListDocuments", Access::ADMIN),
    ("ListVersions", Access::ADMIN),
    ("Diff", Access::ADMIN),
    ("ListCommits", Access::ADMIN),
    ("PinCommit", Access::ADMIN),
    ("Unpin", Access::ADMIN),
];

pub(crate) struct Face {
    pub(crate) catalog: Arc<Catalog>,
    pub(crate) topics: Arc<Topics>,
    pub(crate) roster: Arc<Roster>,
}

type Reply<T> = Result<Response<T>, Status>;

fn open<T>(request: Request<T>) -> Result<(Caller, T), Error> {
    Ok((Caller::of(&request)?.clone(), request.into_inner()))
}

/// A page token that is a number.
fn position(token: &str) -> Result<Option<u32>, Error> {
    parse_page_token(token, |token| token.parse().ok())
}

impl Face {
    async fn change(&self, change: Change) -> Result<DocumentVersion, Error> {
        self.catalog.published.change(change, |file| self.catalog.vet_document(&file)).await
    }

    fn git(&self) -> Result<&Arc<Git>, Error> {
        let none =
            "there is no git repository; a published document is named as a file is, such as orders.yml";
        self.catalog.git.as_ref().ok_or_else(|| ErrorKind::NotFound.because(none))
    }
}

#[tonic::async_trait]
impl ConfigService for Face {
    type WatchStream = BoxStream<'static, Result<Encoded, Status>>;

    async fn get_config(&self, request: Request<GetConfigRequest>) -> Reply<Encoded> {
        let (caller, request) = open(request)?;
        let GetConfigRequest {
            application,
            profiles,
            label,
            with_origins,
            keep_encrypted,
            keep_placeholders,
            hide_secrets,
        } = request;
        let read = Read {
            asked: Asked::by(&caller, application, profiles.join(","), label),
            shape: Shape::Message { with_origins, hides_secrets: hide_secrets },
            keep_encrypted: keep_encrypted || hide_secrets,
            keep_placeholders: keep_placeholders || hide_secrets,
        };
        let body = self.catalog.read(&read).await?.body.clone();
        Ok(Response::new(marked(body, self.catalog.is_stale())))
    }

    async fn watch(&self, request: Request<WatchRequest>) -> Reply<Self::WatchStream> {
        let (caller, request) = open(request)?;
        let WatchRequest { with_origins, keep_encrypted, keep_placeholders, .. } = request;
        let asked = Asked::by(
            &caller,
            request.application.clone(),
            request.profiles.join(","),
            request.label.clone(),
        );
        let read = Read {
            asked,
            shape: Shape::Message { with_origins, hides_secrets: false },
            keep_encrypted,
            keep_placeholders,
        };
        let versions = self.roster.open(self.topics.join(read).await?, &request, caller.address)?;
        let catalog = self.catalog.clone();
        Ok(Response::new(versions.map(move |version| Ok(marked(version.0, catalog.is_stale()))).boxed()))
    }

    async fn get_file(&self, request: Request<GetFileRequest>) -> Reply<GetFileResponse> {
        let (caller, GetFileRequest { application, profiles, label, path, keep_placeholders }) =
            open(request)?;
        let asked = Asked::by(&caller, application, profiles.join(","), label);
        let read = Read { asked, shape: Shape::File(path), keep_encrypted: false, keep_placeholders };
        Ok(Response::new(GetFileResponse { content: self.catalog.read(&read).await?.body.to_vec() }))
    }

    async fn list_applications(
        &self,
        request: Request<ListApplicationsRequest>,
    ) -> Reply<ListApplicationsResponse> {
        let (caller, ListApplicationsRequest { page_size, page_token, search }) = open(request)?;
        let shared = Asked::by(&caller, query::SHARED.to_owned(), String::new(), String::new());
        let (all, search) =
            (applications::list(&self.catalog.layers(&shared, None).await?.1), Search::new(&search));
        let found = all.into_iter().filter(|found| found.name > page_token && search.finds([&found.name]));
        let (applications, next_page_token) = page(found, page_size, |application| &application.name);
        Ok(Response::new(ListApplicationsResponse { applications, next_page_token }))
    }

    async fn list_watchers(&self, request: Request<ListWatchersRequest>) -> Reply<ListWatchersResponse> {
        let ListWatchersRequest { application, page_size, page_token } = request.into_inner();
        let application = application.trim().to_lowercase();
        let watchers = self.roster.list().await?.into_iter().filter(|watcher| {
            watcher.id > page_token
                && (application.is_empty()
                    || watcher.application.split(',').any(|own| own.trim() == application))
        });
        let (watchers, next_page_token) = page(watchers, page_size, |watcher| &watcher.id);
        Ok(Response::new(ListWatchersResponse { watchers, next_page_token }))
    }

    async fn get_status(&self, _: Request<GetStatusRequest>) -> Reply<GetStatusResponse> {
        let file_count = self.catalog.published.layer().tree.files().len() as u32;
        let published =
            SourceStatus { name: Source::Published.name().into(), file_count, ..SourceStatus::default() };
        let (sources, broken): (Vec<_>, Vec<_>) =
            [(published, Vec::new())].into_iter().chain(self.catalog.reports()).unzip();
        let pins = self
            .catalog
            .owners
            .records
            .ledger
            .read()
            .group(PINS, "")
            .filter_map(|(_, record)| record.pin.clone())
            .collect();
        Ok(Response::new(GetStatusResponse { sources, broken_files: broken.concat(), pins }))
    }

    async fn publish(&self, request: Request<PublishRequest>) -> Reply<PublishResponse> {
        let (caller, PublishRequest { name, content, expected_version, comment }) = open(request)?;
        let change = Change {
            name,
            content: Some(content.into()),
            expected_version,
            author: caller.name().into(),
            comment,
        };
        Ok(Response::new(PublishResponse { document: Some(self.change(change).await?) }))
    }

    async fn delete_document(
        &self,
        request: Request<DeleteDocumentRequest>,
    ) -> Reply<DeleteDocumentResponse> {
        let (caller, DeleteDocumentRequest { name, expected_version, comment }) = open(request)?;
        let change = Change { name, content: None, expected_version, author: caller.name().into(), comment };
        Ok(Response::new(DeleteDocumentResponse { document: Some(self.change(change).await?) }))
    }

    async fn rollback(&self, request: Request<RollbackRequest>) -> Reply<RollbackResponse> {
        let (caller, RollbackRequest { name, version, expected_version, comment }) = open(request)?;
        let current = self.catalog.published.get(&name, 0).await?.0.version;
        let version = Some(if version == 0 { current - 1 } else { version }).filter(|&version| version > 0);
        let version =
            version.ok_or_else(|| ErrorKind::NotFound.because(format!("{name} has no earlier version")))?;
        let (target, content) = self.catalog.published.get(&name, version).await?;
        let change = Change {
            content: (!target.deleted).then_some(content),
            // "The one before" means before the version that was read just now.
            expected_version: expected_version.or(Some(current)),
            author: caller.name().into(),
            comment: if comment.is_empty() { format!("back to version {version}") } else { comment },
            name,
        };
        Ok(Response::new(RollbackResponse { document: Some(self.change(change).await?) }))
    }

    async fn get_document(&self, request: Request<GetDocumentRequest>) -> Reply<GetDocumentResponse> {
        let (document, content) =
            self.catalog.published.get(&request.get_ref().name, request.get_ref().version).await?;
        Ok(Response::new(GetDocumentResponse {
            document: Some(document),
            content: String::from_utf8_lossy(&content).into(),
        }))
    }

    async fn list_documents(&self, request: Request<ListDocumentsRequest>) -> Reply<ListDocumentsResponse> {
        let ListDocumentsRequest { page_size, page_token } = request.into_inner();
        let view = self.catalog.owners.records.ledger.read();
        let all = view.group(DOCUMENTS, &page_token).filter_map(|(_, record)| record.document.clone());
        let (documents, next_page_token) =
            page(all.filter(|document| !document.deleted), page_size, |document| &document.name);
        Ok(Response::new(ListDocumentsResponse { documents, next_page_token }))
    }

    async fn list_versions(&self, request: Request<ListVersionsRequest>) -> Reply<ListVersionsResponse> {
        let ListVersionsRequest { name, page_size, page_token } = request.into_inner();
        let (before, size) = (position(&page_token)?.unwrap_or(u32::MAX), weft_proto::page_size(page_size));
        let mut versions = self.catalog.published.versions(&name, before, size + 1).await?;
        let next_page_token =
            versions.get(size).map(|_| versions[size - 1].version.to_string()).unwrap_or_default();
        versions.truncate(size);
        Ok(Response::new(ListVersionsResponse { versions, next_page_token }))
    }

    async fn diff(&self, request: Request<DiffRequest>) -> Reply<DiffResponse> {
        let DiffRequest { name, from_version, to_version, hide_secrets } = request.into_inner();
        let (to, new) = self.catalog.published.get(&name, to_version).await?;
        let from = if from_version == 0 { to.version - 1 } else { from_version };
        let old =
            if from == 0 { Default::default() } else { self.catalog.published.get(&name, from).await?.1 };
        let compare = move || {
            let (old, new) = match hide_secrets {
                true => hidden::comparable(&to.name, &old, &new),
                false => (String::from_utf8_lossy(&old).into(), String::from_utf8_lossy(&new).into()),
            };
            let diff = similar::TextDiff::configure().timeout(DIFF_TIME).diff_lines(&*old, &*new);
            diff.unified_diff()
                .header(&format!("{}@{from}", to.name), &format!("{}@{}", to.name, to.version))
                .to_string()
        };
        let diff = tokio::task::spawn_blocking(compare)
            .await
            .map_err(|error| ErrorKind::Internal.because(error.to_string()))?;
        Ok(Response::new(DiffResponse { diff }))
    }

    async fn list_commits(&self, request: Request<ListCommitsRequest>) -> Reply<ListCommitsResponse> {
        let ListCommitsRequest { application, label, page_size, page_token } = request.into_inner();
        let of = Rights { owners: &self.catalog.owners, service: &query::application(&application)? };
        let (skip, size) = (position(&page_token)?.unwrap_or(0) as usize, weft_proto::page_size(page_size));
        let (commits, has_more) = self.git()?.history(&of, &query::label(&label)?, skip, size).await?;
        let next_page_token = if has_more { (skip + size).to_string() } else { String::new() };
        Ok(Response::new(ListCommitsResponse { commits, next_page_token }))
    }

    async fn pin_commit(&self, request: Request<PinCommitRequest>) -> Reply<PinCommitResponse> {
        let (caller, PinCommitRequest { application, label, commit }) = open(request)?;
        let of = Rights { owners: &self.catalog.owners, service: &query::application(&application)? };
        let git = self.git()?;
        let pin =
            git.propose_pin(&of, &query::label(&label)?, &query::label(&commit)?, caller.name()).await?;
        self.catalog.vet_pin(&pin, self.roster.list().await?).await?;
        Ok(Response::new(PinCommitResponse { pin: Some(git.pin(pin).await?) }))
    }

    async fn unpin(&self, request: Request<UnpinRequest>) -> Reply<UnpinResponse> {
        let (caller, UnpinRequest { application, label }) = open(request)?;
        self.git()?.unpin(&query::application(&application)?, &query::label(&label)?, caller.name()).await?;
        Ok(Response::new(UnpinResponse {}))
    }

    async fn encrypt(&self, request: Request<EncryptRequest>) -> Reply<EncryptResponse> {
        let (caller, EncryptRequest { application, plaintext }) = open(request)?;
        Ok(Response::new(EncryptResponse {
            ciphertext: self.catalog.secrets.encrypt(&caller, &application, &plaintext)?,
        }))
    }

    async fn decrypt(&self, request: Request<DecryptRequest>) -> Reply<DecryptResponse> {
        let decrypted = self.catalog.secrets.decrypt(Caller::of(&request)?, &request.get_ref().ciphertext)?;
        Ok(Response::new(DecryptResponse {
            plaintext: decrypted.plaintext,
            application: decrypted.application.unwrap_or_default(),
        }))
    }
}
