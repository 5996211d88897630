//! The user service's three gRPC faces.

mod admin;
mod gateways;
mod people;
mod visitor;

use std::sync::Arc;

use tonic::{Response, Status};
use weft_proto::{
    admin::TokenKind,
    user::{
        login_service_server::LoginServiceServer, user_admin_service_server::UserAdminServiceServer,
        user_service_server::UserServiceServer,
    },
};
use weft_server::control::{Access, Services};

use crate::Users;

const MAX_REQUEST_BYTES: usize = 16 << 10;
const GATEWAY: Access = Access::AdminOr(&[TokenKind::Gateway]);
const WITH_LOGIN: Access = Access::LoginOr(&[TokenKind::Gateway]);

const PEOPLE_RULES: &[(&str, Access)] = &[
    ("CheckUsername", GATEWAY),
    ("Register", GATEWAY),
    ("Login", GATEWAY),
    ("CheckLogin", WITH_LOGIN),
    ("Logout", WITH_LOGIN),
    ("GetUser", WITH_LOGIN),
    ("UpdateUser", WITH_LOGIN),
    ("ChangePassword", WITH_LOGIN),
    ("DeleteUser", WITH_LOGIN),
];
const ADMIN_METHODS: [&str; 6] =
    ["CreateUser", "ListUsers", "SetRoles", "SetDisabled", "ResetPassword", "Reencrypt"];

type Reply<T> = Result<Response<T>, Status>;

#[derive(Clone)]
struct Face(Arc<Users>);

pub(crate) fn serve(services: Services, users: Arc<Users>) -> Services {
    let face = Face(users);
    services
        .grpc(UserServiceServer::new(face.clone()).max_decoding_message_size(MAX_REQUEST_BYTES), PEOPLE_RULES)
        .grpc(UserAdminServiceServer::new(face.clone()), &ADMIN_METHODS.map(|method| (method, Access::ADMIN)))
        .grpc(LoginServiceServer::new(face), &[("VerifyLogin", GATEWAY), ("WatchRevocations", GATEWAY)])
}
