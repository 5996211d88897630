//! `UserService`.

use prost_types::FieldMask;
use tonic::{Request, Response};
use weft_proto::{
    Error, ErrorKind,
    user::{user_service_server::UserService, *},
};

use super::{Face, Reply, visitor::Visitor};
use crate::{
    accounts::{Details, Effect, timestamp},
    passwords::Password,
    row::Row,
    settings::SignUp,
    username::Username,
};

fn details(user: User, mask: Option<FieldMask>) -> Result<Details, Error> {
    let paths = mask.unwrap_or_default().paths;
    let is_known = |path: &str| matches!(path, "*" | "display_name" | "displayName" | "mail" | "phone");
    if let Some(path) = paths.iter().find(|path| !is_known(path)) {
        return Err(ErrorKind::BadRequest
            .because(format!("update_mask: {path:.40} is none of display_name, mail and phone")));
    }
    // Without a mask, the fields that have a value count.
    let new = |names: &[&str], value: String| {
        let is_named = paths.iter().any(|path| path == "*" || names.contains(&path.as_str()));
        (is_named || paths.is_empty() && !value.is_empty()).then_some(value)
    };
    Ok(Details {
        display_name: new(&["display_name", "displayName"], user.display_name),
        mail: new(&["mail"], user.mail),
        phone: new(&["phone"], user.phone),
    })
}

impl Face {
    /// A registration tells whether a name is taken too, so it counts as a check.
    async fn wanted_name(&self, visitor: &Visitor, text: &str) -> Result<Username, Error> {
        if !visitor.is_admin {
            self.0.shields.count("name_checks", self.0.settings.quotas.name_checks, visitor.origin).await?;
        }
        let name = text.parse()?;
        self.0.check_not_blocked(&name).map(|()| name)
    }

    fn check_sign_up_is_open(&self, visitor: &Visitor) -> Result<(), Error> {
        match (self.0.settings.sign_up, visitor.is_from_outside) {
            (Some(SignUp::Open), _) | (None, false) => Ok(()),
            (Some(SignUp::Closed), _) => Err(ErrorKind::RegistrationRefused.because("sign-up is closed")),
            (None, true) => {
                Err(ErrorKind::RegistrationRefused
                    .because("sign-up is closed until user.sign_up is set to open"))
            }
        }
    }
}

#[tonic::async_trait]
impl UserService for Face {
    async fn check_username(&self, request: Request<CheckUsernameRequest>) -> Reply<CheckUsernameResponse> {
        let (visitor, request) = Visitor::of(request)?;
        if !visitor.is_admin {
            // With no sign-up, it would only tell strangers who has an account.
            self.check_sign_up_is_open(&visitor)?;
        }
        let name = self.wanted_name(&visitor, &request.username).await?;
        Ok(Response::new(CheckUsernameResponse {
            available: self.0.is_free(&name).await?,
            username: name.to_string(),
        }))
    }

    async fn register(&self, request: Request<RegisterRequest>) -> Reply<RegisterResponse> {
        let (visitor, request) = Visitor::of(request)?;
        self.check_sign_up_is_open(&visitor)?;
        let name = self.wanted_name(&visitor, &request.username).await?;
        let row = self.0.register(name, &request, String::new(), visitor.origin, !visitor.is_admin).await?;
        Ok(Response::new(RegisterResponse { user: Some(self.0.show(row, !visitor.is_admin)?) }))
    }

    async fn login(&self, request: Request<LoginRequest>) -> Reply<LoginResponse> {
        let (visitor, LoginRequest { username, password }) = Visitor::of(request)?;
        let result = self.0.log_in(&username, &password, visitor.origin).await;
        self.0.metrics.login(result.as_ref().err());
        let (token, expires) = result?;
        Ok(Response::new(LoginResponse { token, expire_time: timestamp(expires) }))
    }

    async fn check_login(&self, request: Request<CheckLoginRequest>) -> Reply<CheckLoginResponse> {
        let login = self.0.login(Visitor::of(request)?.0.token.as_deref()).await?;
        let (username, roles) = (login.row.username.to_string(), login.row.roles());
        Ok(Response::new(CheckLoginResponse { username, roles, expire_time: timestamp(login.expires) }))
    }

    async fn logout(&self, request: Request<LogoutRequest>) -> Reply<LogoutResponse> {
        let (visitor, request) = Visitor::of(request)?;
        self.0.log_out(&self.0.login(visitor.token.as_deref()).await?, request.everywhere).await?;
        Ok(Response::new(LogoutResponse {}))
    }

    async fn get_user(&self, request: Request<GetUserRequest>) -> Reply<GetUserResponse> {
        let (visitor, request) = Visitor::of(request)?;
        let row = visitor.account(&self.0, &request.username).await?;
        Ok(Response::new(GetUserResponse { user: Some(self.0.show(row, !visitor.is_admin)?) }))
    }

    async fn update_user(&self, request: Request<UpdateUserRequest>) -> Reply<UpdateUserResponse> {
        let (visitor, UpdateUserRequest { user, update_mask }) = Visitor::of(request)?;
        let user = user.unwrap_or_default();
        let seen = visitor.account(&self.0, &user.username).await?;
        let row = self.0.update(&seen, details(user, update_mask)?).await?;
        Ok(Response::new(UpdateUserResponse { user: Some(self.0.show(row, !visitor.is_admin)?) }))
    }

    async fn change_password(
        &self,
        request: Request<ChangePasswordRequest>,
    ) -> Reply<ChangePasswordResponse> {
        let (visitor, request) = Visitor::of(request)?;
        let name = self.0.login(visitor.token.as_deref()).await?.row.username;
        let new = Password::choose(&request.new_password, &name)?;
        let proven = self.0.prove(Some(&name), &request.old_password, visitor.origin).await?;
        self.0.set_password(&name, new, Some(&proven.password), visitor.origin).await?;
        Ok(Response::new(ChangePasswordResponse {}))
    }

    async fn delete_user(&self, request: Request<DeleteUserRequest>) -> Reply<DeleteUserResponse> {
        let (visitor, request) = Visitor::of(request)?;
        let name = visitor.account(&self.0, &request.username).await?.username;
        // It cannot be undone, so an empty request must not do it.
        request.username.parse::<Username>()?;
        self.0.set(&name, Effect::EndLogins, Row::erase).await?;
        tracing::info!(user = &*name, by_admin = visitor.is_admin, "deleted a user");
        Ok(Response::new(DeleteUserResponse {}))
    }
}
