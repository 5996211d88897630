//! `UserAdminService`.

use tonic::{Request, Response};
use weft_proto::user::{user_admin_service_server::UserAdminService, *};
use weft_server::control::Caller;

use super::{Face, Reply};
use crate::{
    accounts::{self, Effect},
    contact::Contact,
    passwords::Password,
    row::{ACTIVE, DISABLED},
    username::Username,
};

#[tonic::async_trait]
impl UserAdminService for Face {
    async fn create_user(&self, request: Request<CreateUserRequest>) -> Reply<CreateUserResponse> {
        let (caller, CreateUserRequest { user, roles }) = (Caller::of(&request)?, request.get_ref());
        let user = user.clone().unwrap_or_default();
        let row = self
            .0
            .register(user.username.parse()?, &user, accounts::roles(roles)?, caller.address, false)
            .await?;
        tracing::info!(user = &*row.username, roles = row.roles, by = caller.name(), "made a user");
        Ok(Response::new(CreateUserResponse { user: Some(self.0.show(row, false)?) }))
    }

    async fn list_users(&self, request: Request<ListUsersRequest>) -> Reply<ListUsersResponse> {
        let ListUsersRequest { page_size, page_token, mail, phone } = request.into_inner();
        let wanted =
            [(Contact::Mail, Contact::Mail.check(&mail)?), (Contact::Phone, Contact::Phone.check(&phone)?)];
        let found = self.0.list(&page_token, weft_proto::page_size(page_size) + 1, &wanted).await?;
        let (users, next_page_token) = weft_proto::page(found.into_iter(), page_size, |user| &user.username);
        Ok(Response::new(ListUsersResponse { users, next_page_token }))
    }

    async fn set_roles(&self, request: Request<SetRolesRequest>) -> Reply<SetRolesResponse> {
        let (name, roles) = (request.get_ref().username.parse()?, accounts::roles(&request.get_ref().roles)?);
        let row = self.0.set(&name, Effect::Reverify, |row| row.roles = roles).await?;
        tracing::info!(
            user = &*name,
            roles = row.roles,
            by = Caller::of(&request)?.name(),
            "set a user's roles"
        );
        Ok(Response::new(SetRolesResponse {}))
    }

    async fn set_disabled(&self, request: Request<SetDisabledRequest>) -> Reply<SetDisabledResponse> {
        let (name, disabled) = (request.get_ref().username.parse()?, request.get_ref().disabled);
        let (effect, state) = if disabled { (Effect::EndLogins, DISABLED) } else { (Effect::Quiet, ACTIVE) };
        self.0.set(&name, effect, |row| row.state = state).await?;
        tracing::info!(user = &*name, disabled, by = Caller::of(&request)?.name(), "set a user's state");
        Ok(Response::new(SetDisabledResponse {}))
    }

    async fn reset_password(&self, request: Request<ResetPasswordRequest>) -> Reply<ResetPasswordResponse> {
        let (caller, name): (_, Username) = (Caller::of(&request)?, request.get_ref().username.parse()?);
        self.0
            .set_password(&name, Password::choose(&request.get_ref().password, &name)?, None, caller.address)
            .await?;
        tracing::info!(user = &*name, by = caller.name(), "reset a password");
        Ok(Response::new(ResetPasswordResponse {}))
    }

    async fn reencrypt(&self, request: Request<ReencryptRequest>) -> Reply<ReencryptResponse> {
        Ok(Response::new(self.0.reencrypt(&request.get_ref().page_token).await?))
    }
}
