//! The gateway's one reflection endpoint.

use crate::support::*;

/// A service whose file imports a `common.proto` of its own, and whose file is named like every other's.
fn service_in(package: &str) -> Script {
    let common = format!("package {package}; message Id {{ string {package}_id = 1; }}");
    let api = format!(
        r#"package {package};
        import "common.proto";
        import "google/protobuf/empty.proto";
        service Api {{
            rpc Get(Id) returns (google.protobuf.Empty);
            rpc Secret(Id) returns (google.protobuf.Empty);
        }}"#
    );
    Script::offering(package, &[("api.proto", &api), ("common.proto", &common)])
}

#[tokio::test]
async fn different_files_of_one_name_are_merged_into_a_set_that_links() {
    let (cats, dogs, weft) = (service_in("cats").start(), service_in("dogs").start(), Weft::up("").await);
    weft.register(exposed("cats", cats.address)).await;
    weft.register(exposed("dogs", dogs.address)).await;

    for reflection in Reflection::both(weft.gateway) {
        reflection.lists(&["cats.Api", "dogs.Api"]).await;
        let pool = reflection.link().await;
        for package in ["cats", "dogs"] {
            let get = pool.get_service_by_name(&format!("{package}.Api")).unwrap().methods().next().unwrap();
            assert_eq!(get.input().get_field(1).unwrap().name(), format!("{package}_id"));
            assert_eq!(get.output().parent_file().name(), "google/protobuf/empty.proto");
            assert!(reflection.knows(&format!("{package}.Api.Get")).await);
            assert_eq!(call(weft.gateway, &format!("/{package}.Api/Get")).await.unwrap().version, package);
        }
    }
}

/// Exposes `cats.Api` and `dogs.Api`, which take a `common.Money` with these fields.
async fn two_that_take_money(fields: [&str; 2]) -> (Weft, Vec<Backend>) {
    let (weft, mut backends) = (Weft::up("").await, Vec::new());
    for (name, fields) in ["cats", "dogs"].into_iter().zip(fields) {
        let money = format!("package common; message Money {{ {fields} }}");
        let service = "service Api { rpc Pay(common.Money) returns (common.Money); }";
        let api = format!(r#"package {name}; import "money.proto"; {service}"#);
        let backend = Script::offering(name, &[("api.proto", &api), ("money.proto", &money)]).start();
        weft.register(exposed(name, backend.address)).await;
        backends.push(backend);
    }
    Reflection::v1(weft.gateway).lists(&["cats.Api", "dogs.Api"]).await;
    (weft, backends)
}

#[tokio::test]
async fn a_file_that_two_backends_share_appears_once() {
    let (weft, _backends) = two_that_take_money(["int64 cents = 1;"; 2]).await;
    let pool = Reflection::v1(weft.gateway).link().await;
    assert_eq!(pool.files().filter(|file| file.package_name() == "common").count(), 1);
}

#[tokio::test]
async fn each_service_is_described_with_its_own_version_of_a_shared_message() {
    let (weft, _backends) = two_that_take_money(["int64 cents = 1;", "string amount = 1;"]).await;
    for (service, field) in [("cats.Api", "cents"), ("dogs.Api", "amount")] {
        let pool = Reflection::v1(weft.gateway).link_only(vec![service.into()]).await;
        let pay = pool.get_service_by_name(service).unwrap().methods().next().unwrap();
        assert_eq!(pay.input().get_field(1).unwrap().name(), field);
    }
}

#[tokio::test]
async fn a_backend_with_only_the_old_reflection_is_learned() {
    let backend =
        Script { has_v1_reflection: false, has_v1alpha_reflection: true, ..Script::new("a") }.start();
    let weft = Weft::up("").await;
    weft.expose("echo", &backend).await;
    Reflection::v1(weft.gateway).lists(&[ECHO_SERVICE]).await;
}

#[tokio::test]
async fn an_exposed_backend_without_reflection_is_pointed_out_in_the_log() {
    let (backend, weft) =
        (Script { has_v1_reflection: false, ..Script::new("a") }.start(), Weft::up("").await);
    weft.register(exposed("echo", backend.address)).await;
    weft.process.logs("has no gRPC reflection").await;
    assert_eq!(error_kind(call(weft.gateway, ECHO).await), ErrorKind::NoRoute);
}

#[tokio::test]
async fn behind_a_written_route_only_the_routed_methods_show() {
    let backend = service_in("cats").start();
    let weft = Weft::up("gateway: {routes: [{name: get, match: /cats.Api/Get, to: cats}]}").await;
    weft.register(instance("cats", backend.address)).await;

    let reflection = Reflection::v1(weft.gateway);
    reflection.lists(&["cats.Api"]).await;
    let service = reflection.link().await.get_service_by_name("cats.Api").unwrap();
    assert_eq!(service.methods().map(|method| method.name().to_owned()).collect::<Vec<_>>(), ["Get"]);
    assert_eq!(error_kind(call(weft.gateway, "/cats.Api/Secret").await), ErrorKind::NoRoute);
}
